"""`Blend`: the public face of training, scoring and saving."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from base_models import Model
from base_models.core.arrays import Doubles
from base_models.core.errors import BlendError
from base_models.core.memory import require_memory
from base_models.core.threads import thread_budget
from blend.dataset import read_queries, with_attributes
from blend.estimator import Estimator
from blend.fitted import Fitted
from blend.out_of_fold import OutOfFold
from blend.outside import Joining, read_outside
from blend.progress import Progress
from blend.recipes.choosing import best_within, find_recipe
from blend.recipes.recipe import Recipe
from blend.runners import Runner, open_runner
from blend.scoring import BATCH_ROWS, Scored, Tally, as_table, score_batches
from blend.stackers import Stacker, as_stacker
from blend.storage.atomic import PathLike
from blend.storage.cache import JobCache
from blend.tables import Columns, RatingTable, Source, read_batches, read_ratings, write_table
from blend.tables.columns import AUTOMATIC, NO_COLUMN
from blend.training import train
from blend.training.budget import total_memory, training_memory, training_seconds
from blend.updating import fold_in
from blend.validation import Scheme, scheme_like

if TYPE_CHECKING:
    from distributed import Client

Rank = Literal["rating", "likely"]
Ids = Source | Iterable[Any]


@dataclass(eq=False)
class Blend(Estimator):
    """Base models and a stacker that learns to combine them.

    A `Source` is a path, or a pandas, polars or Arrow table. `models`, `stacker` and `validation` override
    the recipe's own.
    """

    models: Sequence[Model] | None = None
    stacker: Stacker | str | None = "recipe"
    """A stacker or its name. None fits each model once, with no folds, and predicts their mean."""
    validation: Scheme | None = None
    """By default "latest" where there are timestamps, and "random" otherwise."""
    _: KW_ONLY
    recipe: Recipe | PathLike | None = None
    """"fast", "default", "best", a TOML file or a `Recipe`."""
    like: Source | None = None
    """Pairs like those to be scored, from which the validation scheme is chosen."""
    time_limit: float | None = None
    """Seconds. The most accurate blend that fits is trained."""
    random_state: int = 0
    n_jobs: int | None = None
    """Threads, by default one per core. Results do not depend on it."""
    scheduler: "str | Client | None" = None
    """The address of a Dask scheduler, or a client, that runs the jobs."""
    cache: bool = True
    """Keep finished jobs, and reuse them."""
    verbose: bool = False
    """Show messages and progress bars on stderr."""

    def fit(
        self,
        X: Source,
        y: ArrayLike | None = None,
        *,
        columns: Columns = AUTOMATIC,
        user_features: Source | None = None,
        item_features: Source | None = None,
        outside: Sequence[Source] = (),
        allow_suspect: bool = False,
    ) -> Self:
        """Train on the ratings in `X`, or on its pairs and the ratings `y`.

        `outside` is other tools' out-of-fold predictions, by user and item, which join the models' own.
        They are audited first, and `allow_suspect` goes on in spite of what that finds.
        """
        deadline = None if self.time_limit is None else time.monotonic() + self.time_limit
        self._check_parameters()
        with self.working() as runner:
            table, titles = with_attributes(read_ratings(X, columns, y=y), user_features, item_features)
            if self.verbose:
                self.progress.say(table.describe())
            recipe = self.plan(table, deadline)
            if self.scheduler is None:
                require_memory(training_memory(recipe, table.ratings), "Training this blend")
            trained = train(
                table.ratings,
                recipe,
                seed=int(self.random_state),
                runner=runner,
                cache=JobCache(max_bytes=None if self.cache and recipe.stacker else 0),
                progress=self.progress,
                outside=Joining(table, outside, allow_suspect),
                deadline=deadline,
            )
        self._fitted = Fitted(
            ensemble=trained.ensemble,
            users=table.users,
            items=table.items,
            columns=table.columns,
            item_titles=titles,
            data=table.summary,
            recipe=trained.recipe.to_dict(),
            seed=int(self.random_state),
            leaderboard=trained.leaderboard,
            oof=trained.oof,
            trial=trained.trial,
        )
        return self

    def plan(self, table: RatingTable, deadline: float | None = None) -> Recipe:
        """The recipe that `fit` would run on `table`."""
        chosen = find_recipe(self.recipe)
        if deadline is None or self.models is not None:
            recipe = chosen(table.ratings)
        else:
            recipe = best_within(deadline - time.monotonic(), table.ratings, chosen if self.recipe else None)
        changes: dict[str, Any] = {}
        if self.models is not None:
            changes |= {"models": self.models, "prune": False}
        if self.stacker != "recipe":
            changes["stacker"] = None if self.stacker is None else as_stacker(self.stacker)
        if self.like is not None:
            changes["validation"] = scheme_like(table.ratings, read_queries(self.like, table))
        elif self.validation is not None:
            changes["validation"] = self.validation
        return recipe.unfitted(**changes)

    def check(self, X: Source, *, columns: Columns = AUTOMATIC) -> dict[str, Any]:
        """How `X` is read, and rough estimates of the memory and time that training on it needs."""
        table = read_ratings(X, columns)
        recipe = self.plan(table)
        return table.summary | {
            "description": table.describe(),
            "memory_bytes": round(total_memory(recipe, table.ratings)),
            "seconds": round(training_seconds(recipe, table.ratings), 1),
        }

    def predict(self, X: Source, *, columns: Columns = AUTOMATIC, outside: Sequence[Source] = ()) -> Doubles:
        """A rating for each row, in order. Unknown users and items get a fallback, never NaN."""
        return np.concatenate([each.predictions for each in self.scored(X, columns, outside)])

    def predict_table(
        self,
        X: Source,
        *,
        explain: bool = False,
        interval: float | None = None,
        columns: Columns = AUTOMATIC,
        outside: Sequence[Source] = (),
    ) -> pl.DataFrame:
        """Every row and column of `X`, plus `prediction` and `status`.

        `explain` adds each model's prediction and the support counts. `interval`, such as 0.9, adds the
        bounds `lower` and `upper`.
        """
        batches = self.scored(X, columns, outside, interval)
        return pl.concat(as_table(self.fitted.ensemble, each, explain, bool(interval)) for each in batches)

    def predict_file(
        self,
        X: Source,
        output: PathLike,
        *,
        explain: bool = False,
        interval: float | None = None,
        max_unknown: float | None = None,
        columns: Columns = AUTOMATIC,
        outside: Sequence[Source] = (),
    ) -> dict[str, float]:
        """Stream `predict_table` to `output` in bounded memory, and return the count of each status.

        If more than the share `max_unknown` of the rows have an unknown id, nothing is written.
        """
        tally = Tally()

        def tables() -> Iterator[pl.DataFrame]:
            for each in self.scored(X, columns, outside, interval):
                tally.add(each.statuses)
                yield as_table(self.fitted.ensemble, each, explain, bool(interval))
            tally.require_unknown_at_most(max_unknown)

        write_table(output, tables(), inputs=[X, *outside, self.origin])
        return tally.summary()

    def score(self, X: Source, y: ArrayLike | None = None) -> float:
        """R², as scikit-learn defines it, against `y` or else the ratings in `X`."""
        from sklearn.metrics import r2_score

        if y is not None:
            return float(r2_score(y, self.predict(X)))
        parts = [(each.batch.values, each.predictions) for each in self.scored(X, need_rating=True)]
        ratings, predictions = map(np.concatenate, zip(*parts, strict=True))
        return float(r2_score(ratings[~np.isnan(ratings)], predictions[~np.isnan(ratings)]))

    def evaluate(
        self,
        X: Source,
        *,
        top: int | None = None,
        relevant: float | None = None,
        rank: Rank = "rating",
        columns: Columns = AUTOMATIC,
        outside: Sequence[Source] = (),
    ) -> dict[str, Any]:
        """RMSE, MAE and coverage on the ratings in `X`, for the blend and each of its models.

        `top` adds the quality of lists of that length, where a rating from `relevant` up is a hit.
        """
        from blend.evaluation import evaluate

        return evaluate(self, X, top=top, relevant=relevant, rank=rank, columns=columns, outside=outside)

    def recommend(
        self,
        users: Ids | None = None,
        n: int = 10,
        *,
        allow: Ids | None = None,
        deny: Ids | None = None,
        min_support: int | None = None,
        rank: Rank = "rating",
    ) -> pl.DataFrame:
        """For each of `users`, or for all, the `n` unrated items with the highest predictions.

        `rank="likely"` also weighs the chance that the user picks the item at all.
        """
        from blend.recommending import recommend_batches

        limits: dict[str, Any] = {"allow": allow, "deny": deny, "min_support": min_support}
        return pl.concat(recommend_batches(self, users, n, rank=rank, **limits))

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page on whether blending paid."""
        from blend.report import write_report

        write_report(self.fitted, path, inputs=[self.origin])

    def update(self, X: Source, *, columns: Columns = AUTOMATIC) -> Self:
        """Fold new ratings, users and items into every model without retraining, and return this blend."""
        fitted = self.fitted
        with thread_budget(self._n_threads):
            table = read_ratings(
                X, columns, remembered=fitted.columns, users=fitted.users, items=fitted.items
            )
            self._fitted, n_fresh = fold_in(fitted, table, columns.name_both_ids)
        self.progress.say(f"{table.describe()}\n{n_fresh:,} of them were new or changed.")
        return self

    def save(self, folder: PathLike, *, inputs: Iterable[object] = ()) -> None:
        """Write the artifact, whole or not at all, and never over one of `inputs`."""
        self.fitted.save(folder, inputs)

    def scored(
        self,
        X: Source,
        columns: Columns = AUTOMATIC,
        outside: Sequence[Source] = (),
        interval: float | None = None,
        *,
        need_rating: bool = False,
    ) -> Iterator[Scored]:
        """The batches of `X` with their scores, on which every other way of scoring is built."""
        fitted = self.fitted
        if fitted.ensemble.time_span is None:  # Dates would go unused, so a fault in them must not matter.
            columns = replace(columns, time=NO_COLUMN)
        batches = read_batches(
            X, columns, remembered=fitted.columns, need_rating=need_rating, batch_rows=BATCH_ROWS
        )
        look_ups = read_outside(outside, fitted.ensemble.outside_names)
        with open_runner(self.n_jobs, self.scheduler) as runner, self.progress.bar("Scoring") as show:
            for each in score_batches(fitted, batches, runner, look_ups, interval):
                yield each
                show(each.batch.progress)

    @contextmanager
    def working(self) -> Iterator[Runner]:
        """This blend's runner, with its thread limit on the work done here."""
        with open_runner(self.n_jobs, self.scheduler) as runner, thread_budget(self._n_threads):
            yield runner

    @property
    def fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This blend is not trained yet: call `fit`, or use `blend.load`.")
        return self._fitted

    @property
    def leaderboard_(self) -> pl.DataFrame:
        """RMSE, MAE and coverage of every model and stacker, on held-out rows that none of them fitted."""
        return self.fitted.leaderboard

    @property
    def oof_(self) -> OutOfFold | None:
        """The out-of-fold predictions and meta-features. Any stacker can be fitted on them."""
        return self.fitted.oof

    @property
    def models_(self) -> dict[str, Model]:
        """The fitted base models, by name."""
        return {model.label: model for model in self.fitted.ensemble.models}

    @property
    def origin(self) -> PathLike | None:
        """The artifact that this blend was loaded from."""
        return vars(self).get("_origin")

    @property
    def progress(self) -> Progress:
        return Progress(self.verbose)

    def _repr_html_(self) -> str | None:
        from blend.report import summary_html

        return summary_html(self.fitted) if self.__sklearn_is_fitted__() else None

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _n_threads(self) -> int | None:
        return None if self.n_jobs == -1 else self.n_jobs

    def _check_parameters(self) -> None:
        """Refuse a slip before the data is read."""
        find_recipe(self.recipe)
        Recipe(models=list(self.models or []), validation=self.validation)
        if self.stacker not in (None, "recipe"):
            as_stacker(self.stacker)
        if self.like is not None and self.validation is not None:
            raise BlendError("Give either a validation scheme or pairs for it to be like, not both.")
        if self.time_limit is not None and not self.time_limit > 0:
            raise BlendError(f"The time limit is {self.time_limit}. Give a positive number of seconds.")
        if not isinstance(self.random_state, int | np.integer) or self.random_state < 0:
            raise BlendError(f"The seed is {self.random_state!r}. Give a whole number from 0.")


class NotFittedError(BlendError, AttributeError):
    """Also an `AttributeError`, so that `hasattr(blend, "leaderboard_")` tells whether it is fitted."""


def load(
    folder: PathLike,
    *,
    n_jobs: int | None = None,
    scheduler: "str | Client | None" = None,
    trust: bool = False,
    verbose: bool = False,
) -> Blend:
    """The blend saved in `folder`. `trust` allows pickled outside models, which can run any code."""
    fitted = Fitted.load(folder, trust)
    blend = Blend(random_state=fitted.seed, n_jobs=n_jobs, scheduler=scheduler, verbose=verbose)
    vars(blend).update(_fitted=fitted, _origin=folder)
    return blend

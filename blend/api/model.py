"""`Blend`: the public face of training, scoring and saving."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from threading import Lock
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from base_models.core import BlendError, Doubles, Model, require_memory, thread_budget
from blend.api.estimator import Estimator
from blend.ensemble import Artifact
from blend.evaluation.accuracy import evaluate_ratings
from blend.evaluation.lists import Hits, judge_lists
from blend.evaluation.results import Evaluation, Result
from blend.evaluation.scored_ratings import score_ratings
from blend.outside.files import files_of
from blend.outside.joining import OutsideColumns
from blend.progress import Progress
from blend.report import summary_html, write_report
from blend.runners import Runner, open_runner
from blend.serving.lists.batches import recommend_batches
from blend.serving.lists.search import Rank
from blend.serving.scoring import Scorer
from blend.serving.updating import fold_in
from blend.stackers import OutOfFold
from blend.storage.atomic import PathLike
from blend.storage.cache import JobCache
from blend.tables import Columns, RatingTable, Source, read_ratings, write_table
from blend.tables.columns import AUTOMATIC
from blend.tables.forking import require_working_polars
from blend.tables.id_lists import Ids
from blend.training.dataset import with_attributes, with_implicit_feedback
from blend.training.dispatch import Dispatcher
from blend.training.folds import Fold
from blend.training.jobs import Workload
from blend.training.lists import train_lists
from blend.training.planning import Request, asked_task, check_request, estimate, plan, preset_of
from blend.training.train import train_ratings

if TYPE_CHECKING:
    from distributed import Client

_updating: "WeakKeyDictionary[Blend, Lock]" = WeakKeyDictionary()  # Apart, so that a blend can be pickled.


class Check(Result):
    """How a table is read, in its `description`, and the `memory_bytes` and `seconds` that training needs.

    The other keys are those of `RatingTable.summary`, such as `ratings`, `users` and `columns`.
    """

    description: str
    memory_bytes: int
    seconds: float


@dataclass(eq=False)
class Blend(Request, Estimator):
    """Base models, or rankers, and a stacker that learns to combine them.

    In every method, the table `X` is a path or a pandas, polars or Arrow table, and `columns` settles how
    it is read. `outside` is a list of tables of other tools' predictions, by user and item. Every method
    raises `BlendError`, with the cause and its cure, for bad input or for a blend that is not yet trained.

    Args:
        models: The base models, in place of the recipe's.
        stacker: A stacker or its name, in place of the recipe's. None fits each model once, with no folds,
            and predicts their mean. A `ListStacker`, or its name, replaces the lists' stackers and asks for
            lists. For the task "lists", None serves the best ranker.
        validation: "random", "latest", "next" or "future", in place of the recipe's. By default "latest"
            where there are timestamps, and "random" otherwise.
        task: "ratings", "lists" or "both". By default "ratings", unless the table has none that vary.
        rankers: What lists are drawn from, in place of the recipe's. Giving them asks for lists.
        recipe: "fast", "default", "best", a TOML file, a `Recipe`, or a dict of its keys.
        like: Pairs like those to be scored, from which the validation scheme is chosen.
        time_limit: Seconds. The most accurate blend that fits is trained.
        random_state: The seed of every random choice.
        n_jobs: Threads, by default one per core. Results do not depend on it.
        scheduler: The address of a Dask scheduler, or a client, that runs the jobs.
        cache: Keep finished jobs, and reuse them.
        verbose: Show messages and progress bars on stderr.
    """

    _: KW_ONLY
    random_state: int = 0
    n_jobs: int | None = None
    scheduler: "str | Client | None" = None
    cache: bool = True
    verbose: bool = False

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
        """Train on the ratings or events in `X`, or on its pairs and the ratings `y`, and return this blend.

        Args:
            columns: How `X` is read.
            user_features, item_features: Tables of attributes, with the id first.
            outside: Out-of-fold predictions that join the models' own. They are audited first.
            allow_suspect: Go on in spite of what that audit finds.
        """
        deadline = None if self.time_limit is None else time.monotonic() + self.time_limit
        check_request(self)
        if not isinstance(self.random_state, int | np.integer) or self.random_state < 0:
            raise BlendError(f"The seed is {self.random_state!r}. Give a whole number from 0.")
        with thread_budget(self.n_jobs):
            table, titles = with_attributes(self._read(X, columns, y=y), user_features, item_features)
        return self._train(table, titles, outside, allow_suspect, deadline)

    def check(self, X: Source, *, columns: Columns = AUTOMATIC) -> Check:
        """How `X` is read with `columns`, and rough estimates of what training on it needs."""
        table = self._read(X, columns)
        seconds, _, memory = estimate(plan(self, table), table)
        figures: dict[str, Any] = {"memory_bytes": round(memory), "seconds": round(seconds, 1)}
        return Check(**table.summary, description=table.describe(), **figures)

    def predict(self, X: Source, *, columns: Columns = AUTOMATIC, outside: Sequence[Source] = ()) -> Doubles:
        """A rating for each row of `X`, in order. Unknown users and items get a fallback, never NaN."""
        with self._scorer() as scorer:
            parts = [scores.values for _, _, scores in scorer.score(scorer.read(X, columns), outside)]
        return scorer.artifact.ensemble.scale.clip(np.concatenate(parts))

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

        Args:
            explain: Add each model's prediction and the support counts.
            interval: Add the bounds `lower` and `upper`, which hold this share of ratings, such as 0.9.
        """
        with self._scorer() as scorer:
            return pl.concat(scorer.tables(X, columns, outside, explain, interval))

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
        """Stream `predict_table`, with its `explain` and `interval`, to the file `output` in bounded memory.

        Returns:
            The count of `rows` and of each status, and the `unknown_share` of rows with an unknown id.

        Raises:
            GateError: If that share is above `max_unknown`. Nothing is written.
        """
        with self._scorer() as scorer:
            tables = scorer.tables(X, columns, outside, explain, interval)
            return scorer.write(output, tables, max_unknown, [X, *files_of(outside, "test"), self._origin])

    def score(self, X: Source, y: ArrayLike | None = None) -> float:
        """R², as scikit-learn defines it, against `y` or else the ratings in `X`."""
        from sklearn.metrics import r2_score

        if y is not None:
            return float(r2_score(y, self.predict(X)))
        with self._scorer() as scorer:
            scored, _ = score_ratings(scorer, scorer.read(X, AUTOMATIC, need_rating=True))
        return float(r2_score(scored.ratings, scored.predictions))

    def evaluate(
        self,
        X: Source,
        *,
        top: int | None = None,
        relevant: float | None = None,
        rank: Rank = "likely",
        columns: Columns = AUTOMATIC,
        outside: Sequence[Source] = (),
    ) -> Evaluation:
        """RMSE, MAE and coverage, of the blend and each model, on the ratings in `X` that it has not seen.

        Args:
            top: Also judge each user's list of this length. A blend with stacked lists always judges 10.
            relevant: The lowest rating that is a hit. By default, the scale's top quarter is.
            rank: As in `recommend`.
        """
        with self._scorer() as scorer:
            fitted, found = scorer.artifact, Evaluation.blank(models={})
            table = fitted.read(X, columns) if fitted.lists or top is not None else None
            if fitted.ratings and not (fitted.lists and table and not len(table.ratings)):
                scored = score_ratings(scorer, scorer.read(X, columns, need_rating=True), outside)
                found = evaluate_ratings(fitted.ratings, *scored)
            if table is not None:
                found["top"] = judge_lists(
                    scorer, Hits.of(table, [fitted], relevant), 10 if top is None else top, rank
                )
            elif relevant is not None:
                raise BlendError("--relevant describes lists. Give their length with --top.")
        return found

    def recommend(
        self,
        users: Ids | None = None,
        n: int = 10,
        *,
        allow: Ids | None = None,
        deny: Ids | None = None,
        min_support: int | None = None,
        rank: Rank = "likely",
    ) -> pl.DataFrame:
        """The `n` best unseen items for each of `users`, or for all, with their `rank` and `score`.

        The columns are `user`, `item`, `rank`, `prediction` if ratings are predicted, and `score`.

        Args:
            users: Ids, or a file or table of them.
            allow, deny: Only these items, or never these. With a user column, each row is for that user.
            min_support: The fewest events of a listed item. By default up to 5; 0 if stacked or with `allow`.
            rank: "likely" lists what a user would choose and like: by the stack if one was trained, and else
                by a quick rule. "rating" orders by predicted rating alone.
        """
        with self._scorer() as scorer:
            return pl.concat(recommend_batches(scorer, users, n, allow, deny, min_support, rank))

    def recommend_file(self, output: PathLike, users: Ids | None = None, n: int = 10, **options: Any) -> int:
        """Stream `recommend(users, n, **options)` to the file `output`, and return the number of rows."""
        inputs = [users, *options.values(), self._origin]
        with self._scorer() as scorer:
            return write_table(
                output, recommend_batches(scorer, users, n, **options), inputs=inputs, say=self._progress.say
            )

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page to `path`, on whether blending paid."""
        write_report(self.fitted, path, inputs=[self._origin])

    def update(self, X: Source, *, columns: Columns = AUTOMATIC) -> Self:
        """Fold the ratings, events, users and items in `X` in, without a retrain. Returns this blend.

        Threads that update one blend take turns. Those that score meanwhile see it before or after.
        """
        with _updating.setdefault(self, Lock()), thread_budget(self.n_jobs):
            self._fold_in(self.fitted.read(X, columns))
        return self

    def save(self, folder: PathLike, *, inputs: Iterable[object] = ()) -> None:
        """Write the artifact to `folder`, whole or not at all, and never over one of the paths `inputs`."""
        self.fitted.save(folder, inputs)

    @property
    def fitted(self) -> Artifact:
        """All that was learned. Its `users` and `items` turn the models' integer codes into ids."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This blend is not trained yet: call `fit`, or use `blend.load`.")
        return self._fitted

    @property
    def leaderboard_(self) -> pl.DataFrame:
        """RMSE, MAE and coverage of every model and stacker, on held-out rows that none of them fitted.

        For a blend that only makes lists, it is `list_leaderboard_`.
        """
        return self.fitted.leaderboard if self.fitted.ratings else self.list_leaderboard_

    @property
    def list_leaderboard_(self) -> pl.DataFrame:
        """nDCG@10, recall and coverage of every ranker and list stacker, for users that none had fitted."""
        return pl.DataFrame(found.entries if (found := self.fitted.list_validation) else [])

    @property
    def oof_(self) -> OutOfFold | None:
        """The out-of-fold predictions and meta-features. Any stacker can be fitted on them."""
        return self.fitted.oof

    @property
    def models_(self) -> dict[str, Model]:
        """The fitted base models, by name."""
        return {model.label: model for model in (self.fitted.ratings.models if self.fitted.ratings else ())}

    def _repr_html_(self) -> str | None:
        return summary_html(self.fitted) if self.__sklearn_is_fitted__() else None

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _origin(self) -> PathLike | None:
        return vars(self).get("_loaded_from")

    @property
    def _progress(self) -> Progress:
        return Progress(self.verbose)

    @contextmanager
    def _running(self) -> Iterator[Runner]:
        require_working_polars()
        with open_runner(self.n_jobs, self.scheduler) as runner, thread_budget(self.n_jobs):
            yield runner

    @contextmanager
    def _scorer(self) -> Iterator[Scorer]:
        fitted = self.fitted
        with self._running() as runner:
            yield Scorer(fitted, runner, self._progress)

    def _train(
        self,
        table: RatingTable,
        titles: list[str] | None,
        outside: Sequence[Source] = (),
        allow_suspect: bool = False,
        deadline: float | None = None,
    ) -> Self:
        if self.verbose:
            self._progress.say(table.describe())
        recipe, seed = plan(self, table, deadline), int(self.random_state)
        if self.scheduler is None:
            require_memory(estimate(recipe, table)[1], "Training this blend")
        fitted = Artifact(
            unrated=None if recipe.rankers else table.events,
            users=table.users,
            items=table.items,
            columns=table.columns,
            item_titles=titles,
            data=table.summary,
            recipe=recipe.to_dict(),
            preset=preset_of(self),
            seed=seed,
        )
        joined = OutsideColumns(table, outside, allow_suspect, self._progress)
        if joined.look_ups and not recipe.models:
            raise BlendError("Outside predictions are of ratings, and this blend only makes lists.")
        with self._running() as runner:
            if recipe.rankers and table.events:
                cache = JobCache(max_bytes=None if self.cache else 0)
                lists, found = train_lists(table.events, recipe, seed, runner, cache, self._progress)
                fitted = replace(fitted, lists=lists, list_validation=found)
            if recipe.models:
                table = with_implicit_feedback(table)
                folds = recipe.folds(table.ratings, seed) if recipe.stacker else []
                fitted = train_ratings(
                    fitted, recipe, self._dispatcher(table, folds, runner), joined, deadline
                )
        self._fitted = fitted
        return self

    def _read(self, X: Source, columns: Columns, **options: Any) -> RatingTable:
        return read_ratings(
            X, columns, events="all" if asked_task(self) in ("lists", "both") else "unrated", **options
        )

    def _fold_in(self, table: RatingTable) -> int:
        self._fitted, n_fresh = fold_in(self.fitted, table)
        self._progress.say(f"{table.describe()}\n{n_fresh:,} of them were new or changed.")
        return n_fresh

    def _dispatcher(self, table: RatingTable, folds: list[Fold], runner: Runner) -> Dispatcher:
        cache = JobCache(max_bytes=None if self.cache and folds else 0)
        return Dispatcher(
            Workload(table.ratings, folds, int(self.random_state)), runner, cache, self._progress
        )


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
    """The blend saved in `folder`, with `n_jobs`, `scheduler` and `verbose` as in `Blend`.

    It keeps its task, recipe, validation and seed, so `fit` trains the same blend on other ratings.

    Raises:
        BlendError: If there is no whole artifact there, or if it holds pickled outside models, which can run
            any code, and `trust` is not set.
    """
    fitted = Artifact.load(folder, trust)
    blend = Blend(
        task=fitted.task, n_jobs=n_jobs, scheduler=scheduler, verbose=verbose, random_state=fitted.seed
    )
    blend.recipe, blend.validation = fitted.recipe_to_refit(), fitted.recipe.get("validation")
    vars(blend).update(_fitted=fitted, _loaded_from=folder)
    return blend

"""`Blend`: the public face of training, scoring and saving.

What only training needs is imported by the methods that train, so that scoring starts sooner.
"""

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

from base_models.core import BlendError, require_memory, thread_budget
from blend.api.estimator import Estimator
from blend.api.predictor import Predictor
from blend.ensemble import Artifact
from blend.evaluation.results import Result
from blend.outside.joining import OutsideColumns
from blend.runners import Runner
from blend.serving.forgetting import without_users
from blend.serving.lists.eligible import encode_checked
from blend.serving.updating import fold_in, with_retired
from blend.storage.atomic import PathLike
from blend.storage.cache import JobCache
from blend.tables import Columns, RatingTable, Source, Vocabulary, read_ids, read_ratings
from blend.tables.columns import AUTOMATIC
from blend.tables.id_lists import Ids
from blend.training.request import Request

if TYPE_CHECKING:
    from distributed import Client

    from blend.training.dispatch import Dispatcher
    from blend.training.folds import Fold

_updating: "WeakKeyDictionary[Blend, Lock]" = WeakKeyDictionary()  # Apart, so that a blend can be pickled.


class Check(Result):
    """How a table is read, in its `description`, and the `memory_bytes` and `seconds` that training needs.

    The other keys are those of `RatingTable.summary`, such as `ratings`, `users` and `columns`.
    """

    description: str
    memory_bytes: int
    seconds: float


@dataclass(eq=False)
class Blend(Request, Estimator, Predictor):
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
        metric: "rmse", "mae", "logloss" or "auc", in place of the recipe's. The last two need ratings of 0
            and 1, for which "logloss" is the default.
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
        to_score: Source | None = None,
    ) -> Self:
        """Train on the ratings or events in `X`, or on its pairs and the ratings `y`, and return this blend.

        Args:
            columns: How `X` is read.
            user_features, item_features: Tables of attributes, with the id first.
            outside: Out-of-fold predictions that join the models' own. They are audited first.
            allow_suspect: Go on in spite of what that audit finds.
            to_score: Pairs that are known to have been rated, as in a contest. That they were is evidence.
        """
        from blend.training.dataset import with_attributes, with_pairs_to_score
        from blend.training.planning import check_request

        deadline = None if self.time_limit is None else time.monotonic() + self.time_limit
        check_request(self)
        if not isinstance(self.random_state, int | np.integer) or self.random_state < 0:
            raise BlendError(f"The seed is {self.random_state!r}. Give a whole number from 0.")
        with thread_budget(self.n_jobs), self._progress.stage("Reading"):
            table, described = with_attributes(self._read(X, columns, y=y), user_features, item_features)
            table = table if to_score is None else with_pairs_to_score(table, to_score)
        return self._train(table, described, outside, allow_suspect, deadline)

    def check(self, X: Source, *, columns: Columns = AUTOMATIC) -> Check:
        """How `X` is read with `columns`, and rough estimates of what training on it needs."""
        from blend.training.planning import estimate, plan

        table = self._read(X, columns)
        seconds, _, memory = estimate(plan(self, table), table)
        figures: dict[str, Any] = {"memory_bytes": round(memory), "seconds": round(seconds, 1)}
        return Check(**table.summary, description=table.describe(), **figures)

    def update(
        self,
        X: Source | None = None,
        *,
        columns: Columns = AUTOMATIC,
        user_features: Source | None = None,
        item_features: Source | None = None,
        retired: Ids | None = None,
    ) -> Self:
        """Fold the ratings, events, users and items in `X` in, without a retrain. Returns this blend.

        Threads that update one blend take turns. Those that score meanwhile see it before or after.

        Args:
            user_features, item_features: New or changed attributes, with the columns that training had.
            retired: All of the items that are no longer to be listed, in place of any earlier ones.
        """
        with self._changing(), self._progress.stage("Updating"):
            fitted = self.fitted if retired is None else with_retired(self.fitted, retired)
            table = (
                fitted.read(pl.DataFrame(schema=["user", "item", "rating"]), AUTOMATIC)
                if X is None
                else fitted.read(X, columns)
            )
            self._fold_in(fitted, table, user_features, item_features)
        return self

    def forget(self, users: Ids) -> Self:
        """Erase the ids, histories, parameters, attributes and held-out rows of `users`. Returns this blend.

        The cached jobs that came from their rows are deleted too. What the items and the stacker learned from
        them remains until a retrain. `save` to erase them from an artifact.
        """
        with self._changing(), self._progress.stage("Forgetting"):
            ids = read_ids(users, "user", self.fitted.columns)
            n_known = np.count_nonzero(encode_checked(ids, "user", self.fitted.users))
            fitted, n_jobs = without_users(self.fitted, ids), JobCache().forget(ids)
            self._fitted = fitted
        self._progress.say(f"Forgot {n_known:,} of {len(ids):,} users, and deleted {n_jobs:,} cached jobs.")
        return self

    def save(self, folder: PathLike, *, inputs: Iterable[object] = ()) -> None:
        """Write the artifact to `folder`, whole or not at all, and never over one of the paths `inputs`."""
        self.fitted.save(folder, inputs)

    def _train(
        self,
        table: RatingTable,
        described: dict[str, Any],
        outside: Sequence[Source] = (),
        allow_suspect: bool = False,
        deadline: float | None = None,
    ) -> Self:
        from blend.training.dataset import with_implicit_feedback
        from blend.training.lists import train_lists
        from blend.training.planning import deadline_of, estimate, plan, preset_of
        from blend.training.train import train_ratings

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
            data=table.summary,
            recipe=recipe.to_dict(),
            preset=preset_of(self),
            seed=seed,
            **described,
        )
        joined = OutsideColumns(table, outside, allow_suspect, self._progress)
        if joined.look_ups and not recipe.models:
            raise BlendError("Outside predictions are of ratings, and this blend only makes lists.")
        with self._running() as runner:
            if recipe.rankers and table.events:
                cache = self._cache(table.users)
                lists, found = train_lists(table.events, recipe, seed, runner, cache, self._progress)
                fitted = replace(fitted, lists=lists, list_validation=found)
            if recipe.models:
                table = with_implicit_feedback(table)
                folds = recipe.folds(table.ratings, seed) if recipe.stacker else []
                fitted = train_ratings(
                    fitted,
                    recipe,
                    self._dispatcher(table, folds, runner, recipe.fold_effort),
                    joined,
                    deadline_of(self, recipe, table, deadline),
                )
        self._fitted = fitted
        return self

    def _read(self, X: Source, columns: Columns, **options: Any) -> RatingTable:
        from blend.training.planning import asked_task

        return read_ratings(
            X, columns, events="all" if asked_task(self) in ("lists", "both") else "unrated", **options
        )

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with _updating.setdefault(self, Lock()), thread_budget(self.n_jobs):
            yield

    def _fold_in(self, fitted: Artifact, table: RatingTable, *attributes: Source | None) -> int:
        self._fitted, n_fresh = fold_in(fitted, table, *attributes)
        self._progress.say(f"{table.describe()}\n{n_fresh:,} rows were new or changed.")
        return n_fresh

    def _cache(self, users: Vocabulary, wanted: bool = True) -> JobCache:
        return JobCache(max_bytes=None if self.cache and wanted else 0).for_users(users.texts)

    def _dispatcher(
        self, table: RatingTable, folds: "list[Fold]", runner: Runner, fold_effort: float = 1
    ) -> "Dispatcher":
        from blend.training.dispatch import Dispatcher
        from blend.training.jobs import Workload

        workload = Workload(table.ratings, folds, int(self.random_state), fold_effort)
        return Dispatcher(workload, runner, self._cache(table.users, bool(folds)), self._progress)


def load(
    folder: PathLike,
    *,
    n_jobs: int | None = None,
    scheduler: "str | Client | None" = None,
    trust: bool = False,
    verbose: bool = False,
) -> Blend:
    """The blend saved in `folder`, with `n_jobs`, `scheduler` and `verbose` as in `Blend`.

    It keeps its task, recipe, validation, metric and seed, so `fit` trains the same blend on other ratings.

    Raises:
        BlendError: If there is no whole artifact there, or if it holds pickled outside models, which can run
            any code, and `trust` is not set.
    """
    fitted = Artifact.load(folder, trust)
    blend = Blend(
        task=fitted.task, n_jobs=n_jobs, scheduler=scheduler, verbose=verbose, random_state=fitted.seed
    )
    blend.recipe, blend.validation = fitted.recipe_to_refit(), fitted.recipe.get("validation")
    blend.metric = fitted.recipe.get("metric")
    vars(blend).update(_fitted=fitted, _loaded_from=folder)
    return blend

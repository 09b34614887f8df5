"""`Predictor`: the methods of a `Blend` that read what was trained.

What only some of them need is imported there, so that scoring starts sooner.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from base_models.core import BlendError, Doubles, Model, Pairs, thread_budget
from blend.ensemble import Artifact
from blend.evaluation.results import Evaluation
from blend.outside.files import files_of
from blend.progress import Progress
from blend.runners import Runner, open_runner
from blend.serving.lists.eligible import Limits
from blend.serving.lists.histories import history_of
from blend.serving.lists.search import Rank
from blend.serving.scoring import Scorer
from blend.stackers import OutOfFold
from blend.storage.atomic import PathLike
from blend.tables import Columns, Source, write_table
from blend.tables.columns import AUTOMATIC
from blend.tables.forking import require_working_polars
from blend.tables.id_lists import Ids

if TYPE_CHECKING:
    from distributed import Client

    from blend.serving.visitor import Visitor


class Predictor:
    """Scores, lists and figures. None of them changes the blend, so any number of threads may ask."""

    n_jobs: int | None
    scheduler: "str | Client | None"
    verbose: bool
    _fitted: Artifact

    def predict(self, X: Source, *, columns: Columns = AUTOMATIC, outside: Sequence[Source] = ()) -> Doubles:
        """A rating for each row of `X`, in order. Unknown users and items get a fallback, never NaN."""
        with self._scorer() as scorer:
            parts = [scores.values for _, _, scores in scorer.score(scorer.read(X, columns), outside)]
        return scorer.artifact.ensemble.finish(np.concatenate(parts))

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

        from blend.evaluation.scored_ratings import score_ratings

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
        diversity: float = 0.0,
        columns: Columns = AUTOMATIC,
        outside: Sequence[Source] = (),
    ) -> Evaluation:
        """RMSE, MAE and coverage, of the blend and each model, on the ratings in `X` that it has not seen.

        Args:
            top: Also judge each user's list of this length. A blend with stacked lists always judges 10.
            relevant: The lowest rating that is a hit. By default, the scale's top quarter is.
            rank, diversity: As in `recommend`.
        """
        from blend.evaluation.accuracy import evaluate_ratings
        from blend.evaluation.lists import Hits, judge_lists
        from blend.evaluation.scored_ratings import score_ratings
        from blend.serving.lists.lister import ListOptions

        with self._scorer() as scorer:
            fitted, found = scorer.artifact, Evaluation.blank(models={})
            table = fitted.read(X, columns) if fitted.lists or top is not None else None
            if fitted.ratings and not (fitted.lists and table and not len(table.ratings)):
                scored = score_ratings(scorer, scorer.read(X, columns, need_rating=True), outside)
                found = evaluate_ratings(fitted.ratings, *scored)
            if table is not None:
                options = ListOptions(10 if top is None else top, rank, diversity=diversity)
                found["top"] = judge_lists(scorer, Hits.of(table, [fitted], relevant), options)
            elif relevant is not None or diversity:
                raise BlendError("--relevant and --diversity describe lists. Give their length with --top.")
        return found

    def recommend(
        self,
        users: Ids | None = None,
        n: int = 10,
        *,
        history: Source | None = None,
        allow: Ids | None = None,
        deny: Ids | None = None,
        min_support: int | None = None,
        rank: Rank = "likely",
        keep_seen: bool = False,
        diversity: float = 0.0,
        why: bool = False,
        columns: Columns = AUTOMATIC,
    ) -> pl.DataFrame:
        """The `n` best unseen items for each of `users`, or for all, with their `rank` and `score`.

        The columns are `user`, `item`, `rank`, `prediction` if ratings are predicted, `score`, and `title`
        if the items have titles.

        Args:
            users: Ids, or a file or table of them.
            history: A table of events that add to what is known of its users, for this call alone. The lists
                are for those users, unless `users` is given.
            allow, deny: Only these items, or never these. With a user column, each row is for that user.
            min_support: The fewest events of a listed item. By default up to 5; 0 if stacked or with `allow`.
            rank: "likely" lists what a user would choose and like: by the stack if one was trained, and else
                by a quick rule. "rating" orders by predicted rating alone.
            keep_seen: Also list items that the user has seen, for things that are bought again.
            diversity: From 0 to 1, how much of the score to give up for items that are less alike.
            why: Add `why`, up to three items of the history whose removal would lower the score most.
        """
        from blend.serving.lists.batches import recommend_batches
        from blend.serving.lists.lister import ListOptions

        limits, options = (
            Limits(allow, deny, min_support),
            ListOptions(n, rank, keep_seen, diversity, why, True),
        )
        with self._scorer() as scorer:
            return pl.concat(recommend_batches(scorer, users, history, columns, limits, options))

    def recommend_file(self, output: PathLike, users: Ids | None = None, n: int = 10, **options: Any) -> int:
        """Stream `recommend(users, n, **options)` to the file `output`, and return the number of rows."""
        from blend.serving.lists.batches import recommend_batches
        from blend.serving.lists.lister import ListOptions

        inputs = [users, *options.values()]
        history, columns = options.pop("history", None), options.pop("columns", AUTOMATIC)
        limits = Limits._make(options.pop(name, None) for name in Limits._fields)
        with self._scorer() as scorer:
            tables = recommend_batches(
                scorer, users, history, columns, limits, ListOptions(n, predict=True, **options)
            )
            return self._write(output, tables, inputs)

    def visitor(
        self, items: Iterable[Any], ratings: Iterable[Any] | None = None, times: Iterable[Any] | None = None
    ) -> "Visitor":
        """Someone who is known only by this history, to `recommend` to or `predict` for.

        Args:
            items: Their ids, oldest first. Unknown ones are ignored, and counted in `n_unknown`.
            ratings: One for each item. None, for all or for one, is an event with no rating.
            times: One for each item. An event with no time counts as the newest.
        """
        from blend.serving.visitor import Visitor

        require_working_polars()
        fitted = self.fitted
        return Visitor(fitted, *history_of(fitted, items, ratings, times))

    def similar(self, items: Ids | None = None, n: int = 10) -> pl.DataFrame:
        """The `n` items most like each of `items`, or each item, as `item`, `similar`, `rank` and `score`.

        The score is a cosine: of the fitted vectors or, for an item with no event, of the attributes. Any
        titles follow as `title` and `similar_title`. Unknown items get no rows.
        """
        from blend.serving.lists.similar import similar_batches

        with self._scorer() as scorer:
            return pl.concat(similar_batches(scorer, items, n))

    def similar_file(self, output: PathLike, items: Ids | None = None, n: int = 10) -> int:
        """Stream `similar(items, n)` to the file `output`, and return the number of rows."""
        from blend.serving.lists.similar import similar_batches

        with self._scorer() as scorer:
            return self._write(output, similar_batches(scorer, items, n), [items])

    def compile(self) -> Self:
        """Compile and load all that serving this blend needs, so that no request waits. Returns it."""
        from blend.serving.compiling import exercise

        with self._scorer() as scorer, self._progress.bar("Compiling"):
            exercise(replace(scorer, progress=Progress()))
        return self

    def oof_table(self) -> pl.DataFrame:
        """`oof_` as `user`, `item`, any `timestamp`, `rating`, `fold` and each `prediction_MODEL`."""
        if (oof := self.oof_) is None:
            raise BlendError("This blend has no out-of-fold predictions. Train ratings with a stacker.")
        rows = self.fitted.decode(Pairs(oof.groups, oof.items, oof.times))
        predictions = zip(oof.model_names, oof.objective.inverse_link(oof.predictions).T, strict=True)
        columns = {f"prediction_{name}": values for name, values in predictions}
        return rows.hstack(
            pl.DataFrame({"rating": oof.targets.astype(np.float32), "fold": oof.folds} | columns)
        )

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page to `path`, on whether blending paid."""
        from blend.report import write_report

        write_report(self.fitted, path, inputs=[self._origin])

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
        from blend.report import summary_html

        return summary_html(self.fitted) if self.__sklearn_is_fitted__() else None

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _origin(self) -> PathLike | None:
        return vars(self).get("_loaded_from")

    @property
    def _progress(self) -> Progress:
        return Progress(self.verbose)

    def _write(self, output: PathLike, tables: Iterable[pl.DataFrame], inputs: list[object]) -> int:
        return write_table(output, tables, inputs=[*inputs, self._origin], say=self._progress.say)

    @contextmanager
    def _running(self) -> Iterator[Runner]:
        require_working_polars()
        with (
            open_runner(self.n_jobs, self.scheduler) as runner,
            thread_budget(self.n_jobs),
            self._progress.stage(),
        ):
            yield runner

    @contextmanager
    def _scorer(self) -> Iterator[Scorer]:
        fitted = self.fitted
        with self._running() as runner:
            yield Scorer(fitted, runner, self._progress)


class NotFittedError(BlendError, AttributeError):
    """Also an `AttributeError`, so that `hasattr(blend, "leaderboard_")` tells whether it is fitted."""

"""`nightly`: check the day's ratings, update or retrain, and promote the result if it is sound."""

from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from base_models.core import NO_TIME, Mask, Pairs, Ratings
from blend.api.comparing import compare
from blend.api.model import Blend, load
from blend.ensemble.history import find_rows
from blend.evaluation.plausibility import find_fault
from blend.evaluation.results import Comparison, Result
from blend.serving.forgetting import without_users
from blend.serving.lists.search import Rank
from blend.serving.updating import with_retired
from blend.storage.artifact import check_artifact_target, copy_artifact
from blend.storage.atomic import PathLike, real_path
from blend.storage.layout import is_artifact
from blend.tables import Columns, RatingTable, Source, read_ids
from blend.tables.columns import AUTOMATIC
from blend.tables.id_lists import Ids
from blend.tables.writing import check_table_output
from blend.training.choosing import find_recipe
from blend.training.dataset import attributes_of, with_attributes
from blend.training.recipe import Recipe

_HELD_OUT_SHARE = 0.2
_AS_DECODED = Columns("user", "item", "rating", "timestamp", unrated="none")


class Night(Result):
    """Whether every check `passed` and a new blend was `promoted`, the `reason`, and any `comparison`."""

    passed: bool
    promoted: bool
    reason: str
    comparison: Comparison | None


def nightly(
    live: PathLike,
    ratings: Source,
    *,
    retrain: Source | None = None,
    recipe: Recipe | PathLike | None = None,
    on: Source | None = None,
    tolerance: float | None = None,
    accept: bool = False,
    user_features: Source | None = None,
    item_features: Source | None = None,
    retired: Ids | None = None,
    forget: Ids | None = None,
    pairs: Source | None = None,
    scores: PathLike = "scores.parquet",
    lists: PathLike | None = "lists.parquet",
    n: int = 10,
    rank: Rank = "likely",
    columns: Columns = AUTOMATIC,
    **loading: Any,
) -> Night:
    """Bring the artifact `live` up to date with the new `ratings`, and write outputs from what is then live.

    Ratings that do not follow the live blend's predictions are stopped. The artifact that a new one replaces
    is kept as `live.previous`.

    Args:
        retrain: All ratings, to train afresh with the live blend's recipe, validation and attributes.
        recipe: For `retrain`, in place of the live blend's.
        on: Trusted ratings, kept out of all training, on which the new blend must be no worse. Without
            them a retrained blend is compared on a fifth of the new ratings.
        tolerance: As in `compare`.
        accept: Take the ratings even if they look corrupt.
        user_features, item_features, retired: As in `Blend.update`.
        forget: Users to erase from `live` and its backup, and to leave out of `ratings` and `retrain`.
        pairs, scores: Pairs to score, and the file that their scores go to.
        lists, n, rank: The file that every user's list goes to, or None, and as in `Blend.recommend`.
        columns: How `ratings`, `retrain` and `on` are read.
        loading: Passed to `load`: `n_jobs`, `scheduler`, `trust` and `verbose`.

    Returns:
        A `Night`. If it has not `passed`, the artifact has taken only `forget` and `retired`, and the
        outputs are still written.

    Raises:
        BlendError: If a table or the artifact cannot be read, or an output cannot be written.
    """
    backup = f"{real_path(live)}.previous"
    inputs = [live, ratings, retrain, recipe, on, pairs, user_features, item_features, retired, forget]
    check_artifact_target(backup, inputs)
    if pairs is not None:
        check_table_output(scores, inputs)
    if lists is not None:
        check_table_output(lists, [*inputs, scores if pairs is not None else None])
    serving = load(live, **loading)
    erased = read_ids(() if forget is None else forget, "user", serving.fitted.columns)
    if len(erased) and is_artifact(Path(backup)):
        _revise(load(backup, **loading), backup, erased, None)
    _revise(serving, live, erased, retired)
    news = _News(ratings, retrain, columns, (user_features, item_features), erased)
    with serving._running():
        candidate, night = _challenge(serving, news, recipe, on, tolerance, accept)
    if night.promoted:
        copy_artifact(live, backup)
        (serving := candidate).save(live)
    if pairs is not None:
        serving.predict_file(pairs, scores)
    if lists is not None:
        serving.recommend_file(lists, n=n, rank=rank)
    return night


class _News(NamedTuple):
    """What a night brings."""

    ratings: Source
    retrain: Source | None
    columns: Columns
    attributes: tuple[Source | None, Source | None]
    erased: pl.Series

    def read_by(self, blend: Blend) -> RatingTable:
        return blend.fitted.read(self.ratings, self.columns).without_users(self.erased)

    def fold_into(self, blend: Blend, table: RatingTable) -> int:
        n_fresh = blend._fold_in(blend.fitted, table, *self.attributes)
        blend._fitted = without_users(blend.fitted, self.erased)  # The attributes may still name them.
        return n_fresh


def _revise(blend: Blend, folder: PathLike, erased: pl.Series, retired: Ids | None) -> None:
    """Save what must hold whatever becomes of the night's ratings."""
    before = blend.fitted
    if len(erased):
        blend.forget(erased)
    if retired is not None:
        blend._fitted = with_retired(blend.fitted, retired)
    if blend.fitted is not before:
        blend.save(folder)


def _challenge(
    live: Blend,
    news: _News,
    recipe: Recipe | PathLike | None,
    on: Source | None,
    tolerance: float | None,
    accept: bool,
) -> tuple[Blend, Night]:
    """The candidate, which has learned all of the ratings, and what became of it."""
    retrain, columns = news.retrain, news.columns
    tables = {"new ratings": (tonight := news.read_by(live))}
    if retrain is not None:
        usual = live.fitted.columns
        past = live._read(
            retrain, replace(columns, unrated=columns.unrated or usual.unrated), remembered=usual
        )
        tables["ratings to retrain on"] = past = past.without_users(news.erased)
    for name, table in tables.items():
        if not accept and (fault := find_fault(live.fitted, table)):
            reason = f"The {name} look corrupt: {fault}. If they are right, pass --accept."
            return live, Night(passed=False, promoted=False, reason=reason, comparison=None)

    candidate, test = copy(live), None if on is None else (on, columns)
    if retrain is not None:
        unseen = find_rows(live.fitted.history, tonight.rows.pairs) < 0
        held = unseen & (np.random.default_rng(0).random(len(unseen)) < _HELD_OUT_SHARE) & (on is None)
        held_out = _decoded(tonight, held)
        candidate = _retrained(live, _without(past, held_out), recipe)
        news.fold_into(candidate, _without(news.read_by(candidate), held_out))
        test = (held_out, _AS_DECODED) if held.any() else test
    elif not news.fold_into(candidate, tonight):
        reason = "There is no rating or event that the live blend lacks."
        return live, Night(passed=True, promoted=False, reason=reason, comparison=None)

    found = test and compare(live, candidate, test[0], tolerance=tolerance, columns=test[1])
    passed = not found or found.passed
    if passed and retrain is not None:
        news.fold_into(candidate, news.read_by(candidate))  # Now the held-out ratings too.
    reason = "The new blend was promoted." if passed else "The new blend was not promoted."
    reason += f" {found.describe()}" if found else ""
    return candidate, Night(passed=passed, promoted=passed, reason=reason, comparison=found or None)


def _retrained(live: Blend, table: RatingTable, recipe: Recipe | PathLike | None) -> Blend:
    candidate = replace(live)
    if recipe is not None:
        own_scheme = find_recipe(recipe)(table.rows).validation
        candidate = replace(live, recipe=recipe, validation=own_scheme or live.validation)
    table, described = with_attributes(table, *attributes_of(live.fitted))
    return candidate._train(table, described | {"retired": live.fitted.retired})


def _decoded(table: RatingTable, rows: Mask) -> pl.DataFrame:
    ratings = table.rows.subset(rows)
    ids = {"user": table.users.decode(ratings.users), "item": table.items.decode(ratings.items)}
    times = (pl.Series(ratings.times).replace(NO_TIME, None) * 1000).cast(pl.Datetime("ms"))
    return pl.DataFrame(ids | {"rating": ratings.values, "timestamp": times})


def _without(table: RatingTable, pairs: pl.DataFrame) -> RatingTable:
    codes = Pairs.of(table.users.encode(pairs["user"]), table.items.encode(pairs["item"]))

    def kept(rows: Ratings) -> Mask:
        return ~np.isin(np.arange(len(rows)), find_rows(rows, codes))

    events = table.events and table.events.subset(kept(table.events))
    return replace(table, ratings=table.ratings.subset(kept(table.ratings)), events=events or None)

"""`nightly`: check the day's ratings, update or retrain, and promote the result if it is sound."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from base_models.core import NO_TIME, Mask, Pairs, Ratings
from blend.api.comparing import compare
from blend.api.model import Blend, load
from blend.ensemble.history import find_rows
from blend.evaluation.plausibility import find_fault
from blend.evaluation.results import Comparison, Result
from blend.serving.lists.search import Rank
from blend.storage.artifact import check_artifact_target, copy_artifact
from blend.storage.atomic import PathLike, real_path
from blend.tables import Columns, RatingTable, Source
from blend.tables.columns import AUTOMATIC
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
        pairs, scores: Pairs to score, and the file that their scores go to.
        lists, n, rank: The file that every user's list goes to, or None, and as in `Blend.recommend`.
        columns: How `ratings`, `retrain` and `on` are read.
        loading: Passed to `load`: `n_jobs`, `scheduler`, `trust` and `verbose`.

    Returns:
        A `Night`. If it has not `passed`, the artifact is unchanged, and the outputs are still written.

    Raises:
        BlendError: If a table or the artifact cannot be read, or an output cannot be written.
    """
    backup, inputs = f"{real_path(live)}.previous", [live, ratings, retrain, recipe, on, pairs]
    check_artifact_target(backup, inputs)
    if pairs is not None:
        check_table_output(scores, inputs)
    if lists is not None:
        check_table_output(lists, [*inputs, scores if pairs is not None else None])
    serving = load(live, **loading)
    with serving._running():
        candidate, night = _challenge(serving, ratings, retrain, recipe, on, tolerance, accept, columns)
    if night.promoted:
        copy_artifact(live, backup)
        (serving := candidate).save(live)
    if pairs is not None:
        serving.predict_file(pairs, scores)
    if lists is not None:
        serving.recommend_file(lists, n=n, rank=rank)
    return night


def _challenge(
    live: Blend,
    ratings: Source,
    retrain: Source | None,
    recipe: Recipe | PathLike | None,
    on: Source | None,
    tolerance: float | None,
    accept: bool,
    columns: Columns,
) -> tuple[Blend, Night]:
    """The candidate, which has learned all of the ratings, and what became of it."""
    tables = {"new ratings": (tonight := live.fitted.read(ratings, columns))}
    if retrain is not None:
        usual = live.fitted.columns
        past = live._read(
            retrain, replace(columns, unrated=columns.unrated or usual.unrated), remembered=usual
        )
        tables["ratings to retrain on"] = past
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
        candidate._fold_in(_without(candidate.fitted.read(ratings, columns), held_out))
        test = (held_out, _AS_DECODED) if held.any() else test
    elif not candidate._fold_in(tonight):
        reason = "There is no rating or event that the live blend lacks."
        return live, Night(passed=True, promoted=False, reason=reason, comparison=None)

    found = test and compare(live, candidate, test[0], tolerance=tolerance, columns=test[1])
    passed = not found or found.passed
    if passed and retrain is not None:
        candidate.update(ratings, columns=columns)  # Now the held-out ratings too.
    reason = "The new blend was promoted." if passed else "The new blend was not promoted."
    reason += f" {found.describe()}" if found else ""
    return candidate, Night(passed=passed, promoted=passed, reason=reason, comparison=found or None)


def _retrained(live: Blend, table: RatingTable, recipe: Recipe | PathLike | None) -> Blend:
    candidate = replace(live)
    if recipe is not None:
        own_scheme = find_recipe(recipe)(table.rows).validation
        candidate = replace(live, recipe=recipe, validation=own_scheme or live.validation)
    return candidate._train(*with_attributes(table, *attributes_of(live.fitted)))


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

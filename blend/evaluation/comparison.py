"""The release gate: is a new blend worse than the one that it would replace?"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from base_models import Pairs, Ratings
from base_models.core.arrays import Codes, Doubles, Mask
from base_models.core.errors import BlendError
from blend.evaluation.answers import collect_answers, known_pairs
from blend.metrics import rmse, rmse_difference_interval
from blend.model import Blend, load
from blend.storage.atomic import PathLike
from blend.tables.columns import AUTOMATIC, Columns
from blend.tables.sources import Source

USUAL_TOLERANCE = 0.001
"""As a share of the old RMSE. On many rows even a change of seed is a significant difference."""
GLARING = 0.05
"""A difference of this share of the old RMSE counts even where the rows are too few to prove it."""


def compare(
    old: Blend | PathLike,
    new: Blend | PathLike,
    on: Source,
    *,
    tolerance: float | None = None,
    columns: Columns = AUTOMATIC,
) -> dict[str, Any]:
    """Compare two blends, or artifacts, on the ratings in `on` that neither was trained on.

    `difference` is the new RMSE minus the old, and `low` and `high` bound it at 95%, by a bootstrap over
    users. `passed` is false if the new blend is clearly worse, and by more than `tolerance` in RMSE, which
    is 0.1% of the old RMSE by default. `slices` has the same figures by how much the old blend knew.
    """
    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise BlendError(f"The tolerance is {tolerance}. Give a rise in RMSE of 0 or more.")
    old, new = (each if isinstance(each, Blend) else load(each) for each in (old, new))
    (before, n_empty), (after, _) = (collect_answers(each, on, columns, ()) for each in (old, new))
    if not np.array_equal(before.ratings, after.ratings):
        raise BlendError(
            "The two blends read different ratings from the table. Name the column with --rating."
        )
    trained_on = before.trained_on | after.trained_on
    if trained_on.all():
        raise BlendError(
            f"None of these {len(trained_on):,} ratings can be a test: the old blend was trained on "
            f"{before.trained_on.sum():,} of them and the new one on {after.trained_on.sum():,}. "
            "Give ratings that neither has seen."
        )
    before, after = before.take(~trained_on), after.take(~trained_on)
    overall = _paired(before.errors, after.errors, before.users)
    if tolerance is None:
        tolerance = USUAL_TOLERANCE * overall["old_rmse"]
    verdict = _verdict(overall, tolerance)
    return overall | {
        "verdict": verdict,
        "passed": verdict != "worse",
        "tolerance": tolerance,
        "empty": n_empty,
        "trained_on": int(trained_on.sum()),
        "slices": {
            name: _paired(before.errors[rows], after.errors[rows], before.users[rows])
            for name, rows in _slices(old.fitted.ensemble.history, known_pairs(old, before))
            if rows.any()
        },
    }


def _paired(old_errors: Doubles, new_errors: Doubles, users: Codes) -> dict[str, Any]:
    low, high = rmse_difference_interval(new_errors, old_errors, users)
    old, new = rmse(old_errors), rmse(new_errors)
    return {
        "rows": len(users),
        "old_rmse": old,
        "new_rmse": new,
        "difference": new - old,
        "low": low,
        "high": high,
    }


def _verdict(figures: dict[str, Any], tolerance: float) -> str:
    difference = figures["difference"]
    if difference > tolerance and (figures["low"] > 0 or difference > GLARING * figures["old_rmse"]):
        return "worse"
    return "better" if figures["high"] < 0 else "no worse"


def _slices(history: Ratings, pairs: Pairs) -> Iterator[tuple[str, Mask]]:
    """The rows by the number of ratings that their user, and then their item, had."""
    for side, counts in (
        ("user", history.user_counts[pairs.users]),
        ("item", history.item_counts[pairs.items]),
    ):
        yield f"unknown {side}s", counts == 0
        yield f"{side}s with 1-19 ratings", (counts > 0) & (counts < 20)
        yield f"{side}s with 20-199", (counts >= 20) & (counts < 200)
        yield f"{side}s with 200+", counts >= 200

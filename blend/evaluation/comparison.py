"""The release gate: is a new blend worse than the one that it would replace?"""

from collections.abc import Iterator

import numpy as np

from base_models.core import BlendError, Mask, Ratings
from blend.ensemble import Ensemble
from blend.evaluation.results import Comparison, Difference, verdict_of
from blend.evaluation.scored_ratings import ScoredRatings
from blend.stackers.objective import Objective

USUAL_TOLERANCE = 0.001
"""As a share of the old error. On many rows even a change of seed is a significant difference."""
GLARING = 0.05
"""A difference of this share of the old error counts even where the rows are too few to prove it."""


def compare_ratings(
    old: Ensemble,
    objective: Objective,
    before: ScoredRatings,
    after: ScoredRatings,
    n_empty: int,
    tolerance: float | None,
) -> Comparison:
    """Compare `before`, which `old` predicted, with `after`, by `objective` on rows that are new to both."""
    if not np.array_equal(before.ratings, after.ratings):
        raise BlendError(
            "The two blends read different ratings from the table. Name the column with --rating."
        )
    test = ~(before.trained_on | after.trained_on)
    if not test.any():
        raise BlendError(
            f"None of these {len(test):,} ratings can be a test: the old blend was trained on "
            f"{before.trained_on.sum():,} of them and the new one on {after.trained_on.sum():,}. "
            "Give ratings that neither has seen."
        )
    before, after = before.take(test), after.take(test)

    def difference(rows: Mask) -> Difference:
        targets = before.ratings[rows].astype(np.float64)
        sides = {"old": before.predictions[rows], "new": after.predictions[rows]}
        was, now = (objective.losses(each, targets) for each in sides.values())
        low, high = objective.difference_interval(now, was, before.users[rows])
        metrics = {age: objective.metrics(each, targets, None) for age, each in sides.items()}
        figures = {f"{age}_{name}": metrics[age][name] for name in (objective.kind, "rmse") for age in sides}
        change = objective.error(now) - objective.error(was)
        return Difference(rows=len(was), **figures, difference=change, low=low, high=high)

    overall = difference(np.ones(len(before.ratings), bool))
    old_error = objective.as_error(overall[f"old_{objective.kind}"])
    tolerance = USUAL_TOLERANCE * old_error if tolerance is None else tolerance
    proved = overall.low > 0 or overall.difference > GLARING * old_error
    verdict = verdict_of(worse=proved and overall.difference > tolerance, better=overall.high < 0)
    return Comparison(
        **overall,
        metric=objective.kind,
        verdict=verdict,
        passed=verdict != "worse",
        tolerance=tolerance,
        empty=n_empty,
        lists=None,
        trained_on=int((~test).sum()),
        slices={name: difference(rows) for name, rows in _slices(old.history, before) if rows.any()},
    )


def _slices(history: Ratings, scored: ScoredRatings) -> Iterator[tuple[str, Mask]]:
    """The rows by the number of ratings that their user, and then their item, had."""
    sides = ("user", history.user_counts, scored.users), ("item", history.item_counts, scored.items)
    for side, known, codes in sides:
        counts = known[codes * (codes < len(known))]
        yield f"unknown {side}s", counts == 0
        yield f"{side}s with 1-19 ratings", (counts > 0) & (counts < 20)
        yield f"{side}s with 20-199", (counts >= 20) & (counts < 200)
        yield f"{side}s with 200+", counts >= 200

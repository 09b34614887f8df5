"""Signs that a column of "out-of-fold" predictions has seen its own targets.

A low error alone is not evidence. The checks look at the rows where a column differs from the others.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from base_models.core import Doubles

Z_SCORE = 3.0  # The standard errors in a confidence bound.
MIN_ROWS = 30
_MIN_SHARE = 0.04  # Of the error that the other columns leave. Less cannot mislead a stacker much.
_OVERSHOOT = 1.15
_SURE_OVERSHOOT = 1.3  # Above this, the test predictions need not confirm it.
_TOO_GOOD = 0.8


class Gain(NamedTuple):
    """What one column adds to a linear fit on some others. Its deviations are its residuals from them."""

    share: float
    """Of the others' squared error that it removes."""
    overshoot: float
    """A lower bound on the target's slope on those deviations, divided by its slope on the whole column.
    Without a leak the deviations are partly noise, which keeps this near or below 1."""
    in_test: float | None
    """An upper bound on the variance of those deviations in the test, divided by that out of fold."""

    @property
    def overshoots(self) -> bool:
        return self.share >= _MIN_SHARE and self.overshoot > _OVERSHOOT

    def reason(self) -> str | None:
        found = f"it removes {self.share:.0%} of the error that the other columns leave"
        if self.share < _MIN_SHARE:
            return None
        if self.in_test is not None and self.in_test < 0.8 * self.share:
            return f"{found}, but its test predictions differ from them too little to do the same"
        if self.overshoots and (self.in_test is None or self.in_test < 1 or self.overshoot > _SURE_OVERSHOOT):
            return f"{found}, and is closer to the target wherever it differs from them"
        return found if self.in_test is None and self.share > _TOO_GOOD else None


def leaks_among_columns(
    predictions: Doubles, targets: Doubles, test: Doubles | None, suspects: Sequence[int]
) -> Iterator[tuple[int, str]]:
    """Columns whose gain over the others looks like a leak, each with the reason.

    A column is compared with all others, and with the weaker ones alone, since two leaks hide each other.
    """
    unit = float(targets.std())
    if len(targets) < MIN_ROWS or not unit:
        return
    errors = np.square((predictions - targets[:, None]) / unit).mean(axis=0)
    left = np.argsort(-errors, kind="stable").tolist()
    for column in [column for column in suspects if errors[column] < 1e-10]:
        left.remove(column)
        yield column, "it equals the target"
    covariance = np.cov(np.column_stack([predictions, targets]).T / unit)
    in_test = None if test is None else (np.atleast_2d(np.cov(test.T / unit, ddof=0)), len(test))
    while True:
        gains = [
            (gain_over(covariance, len(targets), in_test, column, others), column)
            for rank, column in enumerate(left)
            if column in suspects
            for others in (left[:rank], left[:rank] + left[rank + 1 :])
            if others
        ]
        leaks = [(gain.share, column, reason) for gain, column in gains if (reason := gain.reason())]
        if not leaks:
            return
        _, column, reason = max(leaks)
        left.remove(column)
        yield column, reason


def gain_over(
    covariance: Doubles, n_rows: int, test: tuple[Doubles, int] | None, column: int, others: list[int]
) -> Gain:
    """`covariance` has the target last. `test` is the test predictions' covariance and number of rows."""
    pair, n_free = [column, -1], n_rows - len(others) - 2
    gram, cross = covariance[np.ix_(others, others)], covariance[np.ix_(others, pair)]
    fit = np.linalg.solve(gram + 1e-10 * np.diag(np.diag(gram) + 1), cross)
    (deviation, shared), (_, error) = covariance[np.ix_(pair, pair)] - cross.T @ fit
    if n_free < MIN_ROWS or min(deviation, error) < 1e-8 or shared <= 0:
        return Gain(0, 0, None)
    share = min(shared**2 / (deviation * error), 1)
    slope = shared / deviation - Z_SCORE * np.sqrt((1 - share) * error / deviation / n_free)
    overshoot = slope / max(covariance[column, -1] / covariance[column, column], 1)
    if test is None:
        return Gain(share, overshoot, None)
    test_covariance, n_test_rows = test
    contrast, own = np.append(-fit[:, 0], 1), [*others, column]
    ratio = contrast @ test_covariance[np.ix_(own, own)] @ contrast / deviation
    margin = Z_SCORE * np.sqrt(2 / n_free + 2 / n_test_rows)
    return Gain(share, overshoot, ratio * np.exp(margin) if n_test_rows >= MIN_ROWS else np.inf)

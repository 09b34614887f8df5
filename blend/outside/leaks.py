"""Signs that a column of "out-of-fold" predictions has seen its own targets.

Being far better than the rest is no such sign by itself. What counts is how a column is better.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from base_models.core.arrays import Doubles

SURE = 3.0  # Standard errors.
MIN_ROWS = 30
_MIN_SHARE = 0.04  # Of the error that the other columns leave. Less cannot mislead a stacker much.
_OVERSHOOT = 1.15
_PLAIN_OVERSHOOT = 1.3  # From here on, the twin need not confirm it.
_TOO_GOOD = 0.8


class Edge(NamedTuple):
    """What one column knows beyond a linear fit on some others."""

    share: float
    """Of the others' squared error that it removes."""
    overshoot: float
    """A lower bound on the target's slope on the column's departures from the others, over its slope on the
    column at large. An honest model errs as it departs, which keeps this near or below 1."""
    in_test: float | None
    """An upper bound on the variance of those departures in the test twin, over that out of fold."""

    @property
    def leans(self) -> bool:
        return self.share >= _MIN_SHARE and self.overshoot > _OVERSHOOT

    def sign(self) -> str | None:
        found = f"it removes {self.share:.0%} of the error that the other columns leave"
        if self.share < _MIN_SHARE:
            return None
        if self.in_test is not None and self.in_test < 0.8 * self.share:
            return f"{found}, but its test twin differs from them too little to do the same"
        if self.leans and (self.in_test is None or self.in_test < 1 or self.overshoot > _PLAIN_OVERSHOOT):
            return f"{found}, and leans toward the target wherever it differs from them"
        return found if self.in_test is None and self.share > _TOO_GOOD else None


def leaks_among_columns(
    predictions: Doubles, targets: Doubles, twins: Doubles | None, suspects: Sequence[int]
) -> Iterator[tuple[int, str]]:
    """Columns whose edge over the others has the marks of a leak, each with the reason.

    A column is set against all others, and against the weaker ones alone, since two leaks hide each other.
    """
    unit = float(targets.std())
    if len(targets) < MIN_ROWS or not unit:
        return
    errors = np.square((predictions - targets[:, None]) / unit).mean(axis=0)
    left = np.argsort(-errors, kind="stable").tolist()
    for column in [column for column in suspects if errors[column] < 1e-10]:
        left.remove(column)
        yield column, "it equals the target"
    scatter = np.cov(np.column_stack([predictions, targets]).T / unit)
    twin = None if twins is None else (np.atleast_2d(np.cov(twins.T / unit, ddof=0)), len(twins))
    while True:
        edges = [
            (edge_of(scatter, len(targets), twin, column, others), column)
            for rank, column in enumerate(left)
            if column in suspects
            for others in (left[:rank], left[:rank] + left[rank + 1 :])
            if others
        ]
        signs = [(edge.share, column, sign) for edge, column in edges if (sign := edge.sign())]
        if not signs:
            return
        _, column, sign = max(signs)
        left.remove(column)
        yield column, sign


def edge_of(
    scatter: Doubles, n_rows: int, twin: tuple[Doubles, int] | None, column: int, others: list[int]
) -> Edge:
    """From the covariances of the columns and, last, the target; and those of the twins, with their rows."""
    pair, n_free = [column, -1], n_rows - len(others) - 2
    gram, cross = scatter[np.ix_(others, others)], scatter[np.ix_(others, pair)]
    fit = np.linalg.solve(gram + 1e-10 * np.diag(np.diag(gram) + 1), cross)
    (departure, shared), (_, error) = scatter[np.ix_(pair, pair)] - cross.T @ fit
    if n_free < MIN_ROWS or min(departure, error) < 1e-8 or shared <= 0:
        return Edge(0, 0, None)
    share = min(shared**2 / (departure * error), 1)
    slope = shared / departure - SURE * np.sqrt((1 - share) * error / departure / n_free)
    overshoot = slope / max(scatter[column, -1] / scatter[column, column], 1)
    if twin is None:
        return Edge(share, overshoot, None)
    contrast, own = np.append(-fit[:, 0], 1), [*others, column]
    ratio = contrast @ twin[0][np.ix_(own, own)] @ contrast / departure
    doubt = SURE * np.sqrt(2 / n_free + 2 / twin[1])
    return Edge(share, overshoot, ratio * np.exp(doubt) if twin[1] >= MIN_ROWS else np.inf)

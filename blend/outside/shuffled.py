"""Signs that a column which was paired by position has its rows in another order."""

from collections.abc import Iterator, Sequence

import numpy as np

from base_models.core import Doubles
from blend.outside.leaks import MIN_ROWS, Z_SCORE


def shuffled_columns(predictions: Doubles, targets: Doubles, suspects: Sequence[int]) -> Iterator[int]:
    """Columns that have nothing to do with the target, although they vary enough to claim that they do."""
    claims = np.minimum(
        predictions.std(axis=0) / (targets.std() or 1), 1
    )  # A calibrated column's correlation.
    margin = Z_SCORE / np.sqrt(len(targets))
    for column in suspects if len(targets) >= MIN_ROWS else ():
        found, claimed = _correlation(predictions[:, column], targets), claims[column]
        unrelated = abs(found) < max(margin, claimed / 10) and found + margin < 0.8 * claimed
        if unrelated and claimed >= np.median(claims) / 2:
            yield column


def shuffled_in_test(held: Doubles, test: Doubles, suspects: Sequence[int]) -> Iterator[int]:
    """Columns that follow the other columns out of fold, and not in the test."""
    if held.shape[1] < 2 or len(test) < MIN_ROWS:
        return
    sides = [(each[:2000], each[:2000].sum(axis=1)) for each in (held, test)]
    for column in suspects:
        before, after = (_correlation(each[:, column], total - each[:, column]) for each, total in sides)
        if after < before / 3 and before - after > 2 * Z_SCORE / np.sqrt(min(len(test), len(held), 2000)):
            yield column


def _correlation(first: Doubles, second: Doubles) -> float:
    spread = first.std() * second.std()
    return float(np.mean((first - first.mean()) * (second - second.mean())) / spread) if spread else 0.0

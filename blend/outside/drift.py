"""Signs that a test column and the out-of-fold column paired with it come from different models."""

from collections.abc import Iterator, Sequence

import numpy as np

from base_models.core import Codes, Doubles

_MIN_ROWS = 100


def _deviations(predictions: Doubles) -> Doubles:
    """Each prediction less its row's median, which a change in the kind of rows hardly moves."""
    return predictions - np.median(predictions, axis=1, keepdims=True)


def distance_changes(held: Doubles, test: Doubles, unit: float) -> Iterator[tuple[int, str]]:
    """Columns that are much further from the other columns in the test than out of fold, or much nearer.

    Other units cause that, and so do values sorted without their keys. `unit` is the target's spread.
    """
    before, after = (np.abs(_deviations(each)).mean(axis=0) for each in (held, test))
    n_rows = min(len(held), len(test))
    margin = 10 / np.sqrt(n_rows)
    # Test predictions often average the folds' models and so vary less. The limit for nearer is looser.
    unlike = (after > (2 + margin) * before) | ((before > (3 + margin) * after) & (n_rows >= _MIN_ROWS))
    for column in np.flatnonzero(unlike & (np.abs(after - before) > 0.1 * unit)).tolist():
        distances = f"{before[column]:.3g} out of fold, but {after[column]:.3g} in the test"
        yield column, f"its distance from the median of the columns is {distances}"


def shifts(held: Doubles, test: Doubles, unit: float) -> Iterator[tuple[int, str]]:
    """Columns whose level or spread in the test is far from that out of fold."""
    if min(len(held), len(test)) < _MIN_ROWS:
        return
    for column, (before, after) in enumerate(zip(held.T, test.T, strict=True)):
        # Quantiles, since in a long tail a few rows decide the variance.
        (low, middle, high), (test_low, test_middle, test_high) = (
            np.quantile(each, [0.05, 0.5, 0.95]) for each in (before, after)
        )
        narrow, wide = sorted([high - low, test_high - test_low])
        if abs(test_middle - middle) > unit or wide > 2 * narrow + unit / 2:
            ranges = f"{low:.4g} to {high:.4g} out of fold, but {test_low:.4g} to {test_high:.4g} in the test"
            yield column, f"nine in ten of its values run from {ranges}"


def better_pairing(
    held: Doubles, test: Doubles, guessed: Sequence[int], ids: Sequence[tuple[Codes, Codes]] = ()
) -> dict[int, int]:
    """Map each `guessed` column that clearly matches another column's test predictions to that column.

    Columns are matched by how they deviate from the rest, at each level of prediction and for each of `ids`.
    """
    from scipy.optimize import linear_sum_assignment

    medians = [np.median(each, axis=1) for each in (held, test)]
    edges = np.quantile(medians[0], np.arange(1, 10) / 10)
    gaps = [_deviations(each)[:, guessed] for each in (held, test)]
    costs = np.zeros((len(guessed), len(guessed)))
    tenths = [np.searchsorted(edges, middle).astype(np.int32) for middle in medians]
    for groups in [(tenths[0], tenths[1]), *ids]:
        size = max(codes.max() for codes in groups) + 1
        counts = np.array([np.bincount(codes, minlength=size) for codes in groups])
        weights = np.sqrt(counts.prod(axis=0) / np.maximum(counts.sum(axis=0), 1))
        before, after = (
            np.array([np.bincount(codes, gap, size) for gap in side.T]) * weights / np.maximum(count, 1)
            for codes, side, count in zip(groups, gaps, counts, strict=True)
        )
        costs += np.square(before).sum(axis=1)[:, None] + np.square(after).sum(axis=1) - 2 * before @ after.T
    own, best = linear_sum_assignment(costs)
    own, best = own[own != best], best[own != best]
    given, least = costs[own, own].sum(), costs[own, best].sum()
    noise = sum(float(side[:, own].var(axis=0).sum()) for side in gaps)
    if least < 0.7 * given and given - least > 10 * noise:
        return {guessed[column]: guessed[other] for column, other in zip(own, best, strict=True)}
    return {}

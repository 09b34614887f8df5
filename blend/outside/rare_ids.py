"""Signs of a leak where rows are keyed by user and item.

A row weighs most in the fit of a user or an item that has few others. So a leak is largest on rare ids,
exactly where a model without a leak has the least data.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from base_models.core import Codes, Doubles, Longs
from blend.outside.leaks import MIN_ROWS, Z_SCORE, Gain, gain_over

_RARE_SHARE = 0.05
_PRIOR_ROWS = 5.0


def leaks_on_rare_ids(
    predictions: Doubles, targets: Doubles, ids: Sequence[Codes], suspects: Sequence[int]
) -> Iterator[tuple[int, str]]:
    """Columns that beat leave-one-out biases on the rarest ids, in a way that attributes would not."""
    counts = [np.bincount(codes)[codes] for codes in ids]
    support, unit = np.min(counts, axis=0), targets.std()
    few, many = np.maximum(np.quantile(support, [_RARE_SHARE, 0.5]), 2)
    rare, common = np.flatnonzero(support <= few), np.flatnonzero(support > max(many, 2 * few))
    if min(len(rare), len(common)) < 10 * MIN_ROWS:
        return
    rare, common = (rows[:: len(rows) // 100_000 + 1] for rows in (rare, common))
    baseline_errors = _left_out_errors(targets, ids, counts)
    if not (baseline_errors[rare].any() and baseline_errors[common].any()):
        return
    small = [np.flatnonzero((count > 1) & (count <= few + 1)) for count in counts]

    def compare(column: int, rows: Longs) -> tuple[float, float, Gain]:
        """The squared error over the biases', its standard error, and the gain over the biases."""
        own, theirs = np.square(predictions[rows, column] - targets[rows]), np.square(baseline_errors[rows])
        ratio = own.sum() / theirs.sum()
        covariance = np.cov(
            np.array([targets[rows] - baseline_errors[rows], predictions[rows, column], targets[rows]]) / unit
        )
        return (
            ratio,
            np.linalg.norm(own - ratio * theirs) / theirs.sum(),
            gain_over(covariance, len(rows), None, 1, [0]),
        )

    def errors_cancel(column: int) -> bool:
        """Whether each id's errors sum to about 0, as they do when its bias was fitted on these rows."""
        errors = [predictions[rows, column] - targets[rows] for rows in small]
        sums = [np.bincount(codes[rows], own) for codes, rows, own in zip(ids, small, errors, strict=True)]
        return bool(np.square(np.concatenate(sums)).sum() < 0.8 * np.square(np.concatenate(errors)).sum())

    for column in suspects:
        (ratio, margin, gain), (usual, _, usual_gain) = compare(column, rare), compare(column, common)
        overshoots = usual_gain.overshoots and gain.share > 0.75 * usual_gain.share
        if overshoots or (ratio + Z_SCORE * margin < 0.93 * min(usual, 1) and errors_cancel(column)):
            cut = f"{1 - ratio:.0%} of a baseline's squared error, against {max(1 - usual, 0):.0%} elsewhere"
            yield column, f"on the rarest ids, where there is least to learn from, it removes {cut}"


def _left_out_errors(targets: Doubles, ids: Sequence[Codes], counts: Sequence[Longs]) -> Doubles:
    """The errors of a shrunken bias for each id, about as they would be with each row left out."""
    errors = targets - targets.mean()
    biases = [np.zeros(len(targets)) for _ in ids]
    for _ in range(4):
        for codes, count, bias in zip(ids, counts, biases, strict=True):
            errors += bias
            bias[:] = np.bincount(codes, errors)[codes] / (count + _PRIOR_ROWS)
            errors -= bias
    left_out: Doubles = errors / np.prod([1 - 1 / (count + _PRIOR_ROWS) for count in counts], axis=0)
    return left_out

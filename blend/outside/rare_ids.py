"""Signs of a leak where rows are keyed by user and item.

A row weighs most in the fit of a user or an item that has few others. So a leak is largest on rare ids,
exactly where an honest model has least to go on.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from base_models.core.arrays import Codes, Doubles, Longs
from blend.outside.leaks import MIN_ROWS, SURE, Edge, edge_of

_RARE_SHARE = 0.05
_PRIOR_ROWS = 5.0


def leaks_on_rare_ids(
    predictions: Doubles, targets: Doubles, ids: Sequence[Codes], suspects: Sequence[int]
) -> Iterator[tuple[int, str]]:
    """Columns that beat honest biases on the rarest ids, in a way that attributes would not."""
    counts = [np.bincount(codes)[codes] for codes in ids]
    support, unit = np.min(counts, axis=0), targets.std()
    few, many = np.maximum(np.quantile(support, [_RARE_SHARE, 0.5]), 2)
    rare, common = np.flatnonzero(support <= few), np.flatnonzero(support > max(many, 2 * few))
    if min(len(rare), len(common)) < 10 * MIN_ROWS:
        return
    rare, common = (rows[:: len(rows) // 100_000 + 1] for rows in (rare, common))
    honest = _left_out_errors(targets, ids, counts)
    if not (honest[rare].any() and honest[common].any()):
        return
    small = [np.flatnonzero((count > 1) & (count <= few + 1)) for count in counts]

    def compare(column: int, rows: Longs) -> tuple[float, float, Edge]:
        """The squared error over the biases', its standard error, and the edge over the biases."""
        own, theirs = np.square(predictions[rows, column] - targets[rows]), np.square(honest[rows])
        ratio = own.sum() / theirs.sum()
        scatter = np.cov(
            np.array([targets[rows] - honest[rows], predictions[rows, column], targets[rows]]) / unit
        )
        return (
            ratio,
            np.linalg.norm(own - ratio * theirs) / theirs.sum(),
            edge_of(scatter, len(rows), None, 1, [0]),
        )

    def errors_cancel(column: int) -> bool:
        """Within an id, as they do when its bias was fitted to these very rows."""
        errors = [predictions[rows, column] - targets[rows] for rows in small]
        sums = [np.bincount(codes[rows], own) for codes, rows, own in zip(ids, small, errors, strict=True)]
        return bool(np.square(np.concatenate(sums)).sum() < 0.8 * np.square(np.concatenate(errors)).sum())

    for column in suspects:
        (ratio, doubt, edge), (usual, _, usual_edge) = compare(column, rare), compare(column, common)
        leans = usual_edge.leans and edge.share > 0.75 * usual_edge.share
        if leans or (ratio + SURE * doubt < 0.93 * min(usual, 1) and errors_cancel(column)):
            gains = (
                f"{1 - ratio:.0%} of a baseline's squared error, against {max(1 - usual, 0):.0%} elsewhere"
            )
            yield column, f"on the rarest ids, where there is least to learn from, it removes {gains}"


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

"""Drawing the vectors of one side, users or items, given those of the other."""

from typing import NamedTuple, Self

import numpy as np

from base_models.bayesian_mf.normal import gaussian
from base_models.bayesian_mf.transpose import TILE, gather_tile
from base_models.core.arrays import Codes, Floats, Longs, Mask
from base_models.core.compiled import kernel
from base_models.core.ratings import Ratings
from base_models.core.simd import SIMD_WIDTH, load, store, total, zero_rows, zeros
from base_models.core.threads import balanced_blocks, run_blocks

RELAXATION = 0.6
"""How far a draw lands beyond its conditional mean (Adler, 1981). It leaves the posterior as it is."""


class Layout(NamedTuple):
    """The ratings grouped by one side."""

    starts: Longs
    others: Codes
    rows: Codes
    """Each entry's row, or empty where entries are rows."""

    @classmethod
    def both(cls, ratings: Ratings) -> tuple[Self, Self]:
        users = cls(ratings.by_user.starts, ratings.items, np.empty(0, np.int32))
        return users, cls(ratings.by_item.starts, ratings.by_item.others, ratings.item_order)

    @property
    def counts(self) -> Longs:
        return np.diff(self.starts)


class Vectors:
    """One side's vectors. Only those that are `active` are drawn."""

    def __init__(self, layout: Layout, width: int) -> None:
        self.layout = layout
        self.active = layout.counts > 0
        self.blocks = balanced_blocks(layout.starts)
        self.values = zero_rows(len(self.active), width)
        self.deviations = zero_rows(len(self.active), width)
        """The values less their prior means."""
        self.means = zero_rows(len(self.active), width)
        """Each coordinate's conditional mean when it was last drawn."""
        self.variances = np.zeros(len(self.active), np.float32)
        """What each vector's uncertainty adds to the variance of a score."""

    def draw(self, others: Floats, precisions: Floats, residuals: Floats, weights: Floats, seed: int) -> None:
        """Draw each coordinate in turn and correct `residuals`. A column of precision 0 stays fixed."""
        self._run(others, precisions, residuals, weights, 1, RELAXATION, (1 - RELAXATION**2) ** 0.5, seed)

    def solve(self, others: Floats, precisions: Floats, residuals: Floats, weights: Floats) -> None:
        """Like `draw`, but move towards the conditional mode."""
        self._run(others, precisions, residuals, weights, 3, 0.0, 0.0, 0)

    def _run(self, *args: object) -> None:
        own = self.active, self.values, self.deviations, self.means, self.variances
        run_blocks(_draw_vectors, self.blocks, *self.layout, *own, *args)


@kernel
def _draw_vectors(
    start: int,
    stop: int,
    starts: Longs,
    other_codes: Codes,
    rows: Codes,
    active: Mask,
    vectors: Floats,
    deviations: Floats,
    means: Floats,
    variances: Floats,
    others: Floats,
    precisions: Floats,
    residuals: Floats,
    weights: Floats,
    n_passes: int,
    relaxation: float,
    jitter: float,
    seed: int,
) -> None:
    """With a group's design matrix laid out by columns, a coordinate costs one pass over its ratings."""
    width = vectors.shape[1]
    longest = 0
    for group in range(start, stop):
        longest = max(longest, starts[group + 1] - starts[group])
    room = (
        longest // SIMD_WIDTH + 1 | 1
    ) * SIMD_WIDTH  # An odd number of cache lines spreads the rows over the cache.
    design, codes = np.empty((width, room), np.float32), np.zeros(room, np.int32)
    roots, errors = np.empty((1, room), np.float32), np.empty((1, room), np.float32)
    spreads, noise = np.empty(width, np.float32), np.empty(width, np.float32)
    for group in range(start, stop):
        if not active[group]:
            continue
        first, count = starts[group], starts[group + 1] - starts[group]
        length = (count + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH
        store(roots, 0, length - SIMD_WIDTH, zeros())
        store(errors, 0, length - SIMD_WIDTH, zeros())
        total_weight = np.float32(0)
        for j in range(np.uint64(count)):
            entry = np.uint64(first) + j
            row = np.uint64(rows[entry]) if len(rows) else entry
            roots[0, j], errors[0, j], codes[j] = weights[row], residuals[row], other_codes[entry]
        for j in range(np.uint64(length)):
            total_weight += roots[0, j]
            roots[0, j] = np.sqrt(roots[0, j])
            errors[0, j] *= roots[0, j]
        for at in range(0, length, TILE):
            for k in range(0, width, TILE):
                gather_tile(others, codes, roots, design, at, k)
        variance = np.float32(0)
        for k in range(width):
            squares = zeros()
            for at in range(0, length, SIMD_WIDTH):
                squares += load(design, k, at) * load(design, k, at)
            curvature = total(squares)
            spreads[k] = np.float32(1) / (curvature + precisions[k]) if precisions[k] else 0
            noise[k] = np.float32(jitter) * np.sqrt(spreads[k]) * gaussian(seed + group * width + k)
            variance += curvature * spreads[k]
        variances[group] = variance / total_weight
        step, last = np.float32(0), 0
        for _ in range(n_passes):
            for k in range(width):
                if precisions[k] == 0:
                    continue
                slope = zeros()
                for at in range(0, length, SIMD_WIDTH):
                    error = load(errors, 0, at) - step * load(design, last, at)
                    store(errors, 0, at, error)
                    slope += error * load(design, k, at)
                step, last = (total(slope) - precisions[k] * deviations[group, k]) * spreads[k], k
                means[group, k] = vectors[group, k] + step
                step = np.float32(1 + relaxation) * step + noise[k]
                vectors[group, k] += step
                deviations[group, k] += step
        for j in range(np.uint64(count)):
            errors[0, j] = (errors[0, j] - step * design[last, j]) / roots[0, j]
        for j in range(np.uint64(count)):
            entry = np.uint64(first) + j
            residuals[np.uint64(rows[entry]) if len(rows) else entry] = errors[0, j]

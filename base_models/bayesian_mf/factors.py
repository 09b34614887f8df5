"""Drawing the vectors of one side, users or items, given those of the other."""

from typing import Any, NamedTuple, Self

import numpy as np

from base_models.bayesian_mf.normal import gaussian
from base_models.bayesian_mf.transpose import TILE, gather_tile
from base_models.core.arrays import Codes, Floats, Longs, Mask
from base_models.core.compiled import allocating_kernel
from base_models.core.ratings import Ratings
from base_models.core.simd import SIMD_WIDTH, load, prefetch, scratch_rows, store, total, zero_rows, zeros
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
        return users, cls(*ratings.raters, ratings.item_order)

    @property
    def counts(self) -> Longs:
        return np.diff(self.starts)


class Weights(NamedTuple):
    """A rating's weight is a product of two, by code. Such small tables stay in the processor's cache."""

    own: Floats
    other: Floats


class Vectors:
    """One side's vectors. Only those that are `active` are drawn."""

    def __init__(self, layout: Layout, width: int) -> None:
        self.layout = layout
        self._counts = layout.counts
        self.active = self._counts > 0
        self.blocks = balanced_blocks(layout.starts)
        self.values = zero_rows(len(self.active), width)
        self.deviations = zero_rows(len(self.active), width)
        """The values less their prior means."""
        self.means = zero_rows(len(self.active), width)
        """Each coordinate's conditional mean when it was last drawn."""
        self.variances = np.zeros(len(self.active), np.float32)
        """What each vector's uncertainty adds to the variance of a score."""

    def draw(
        self, others: Floats, precisions: Floats, residuals: Floats, weights: Weights, seed: int
    ) -> None:
        """Draw each coordinate in turn and correct `residuals`. A column of precision 0 stays fixed."""
        self._run(others, precisions, residuals, *weights, 1, RELAXATION, (1 - RELAXATION**2) ** 0.5, seed)

    def solve(self, others: Floats, precisions: Floats, residuals: Floats, weights: Weights) -> None:
        """Like `draw`, but move towards the conditional mode."""
        self._run(others, precisions, residuals, *weights, 3, 0.0, 0.0, 0)

    def _run(self, *args: Any) -> None:
        own: Any = self.active, self.values, self.deviations, self.means, self.variances

        def run(start: int, stop: int) -> None:
            scratch = scratch_rows(self.values.shape[1] + 2, self._counts[start:stop].max())
            _draw_vectors(start, stop, scratch, *self.layout, *own, *args)

        run_blocks(run, self.blocks)


@allocating_kernel
def _draw_vectors(
    start: int,
    stop: int,
    scratch: Floats,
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
    own_weights: Floats,
    other_weights: Floats,
    n_passes: int,
    relaxation: float,
    jitter: float,
    seed: int,
) -> None:
    """With a group's design matrix laid out by columns, a coordinate costs one pass over its ratings."""
    width = vectors.shape[1]
    room = scratch.shape[1]
    design, roots, errors = scratch[:width], scratch[width : width + 1], scratch[width + 1 :]
    codes = np.zeros(room, np.int32)
    for group in range(start, stop):
        if not active[group]:
            continue
        first, count = starts[group], starts[group + 1] - starts[group]
        length = (count + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH
        store(roots, 0, length - SIMD_WIDTH, zeros())
        store(errors, 0, length - SIMD_WIDTH, zeros())
        total_weight, own_weight = np.float32(0), own_weights[group]
        for j in range(np.uint64(count)):
            entry = np.uint64(first) + j
            row = np.uint64(rows[entry]) if len(rows) else entry
            code = other_codes[entry]
            roots[0, j], errors[0, j], codes[j] = other_weights[np.uint32(code)], residuals[row], code
        for j in range(np.uint64(length)):
            roots[0, j] *= own_weight
            total_weight += roots[0, j]
            roots[0, j] = np.sqrt(roots[0, j])
            errors[0, j] *= roots[0, j]
        for at in range(0, length, TILE):
            for soon in range(np.uint64(at + 2 * TILE), np.uint64(min(at + 3 * TILE, length))):
                for k in range(0, width, SIMD_WIDTH):
                    prefetch(others, codes[soon], k)
            for k in range(0, width, TILE):
                gather_tile(others, codes, roots, design, at, k)
        step, last = np.float32(0), 0
        for _ in range(n_passes):
            variance = np.float32(0)
            for k in range(width):
                if precisions[k] == 0:
                    continue
                slope = squares = zeros()
                for at in range(0, length, SIMD_WIDTH):
                    error, column = load(errors, 0, at) - step * load(design, last, at), load(design, k, at)
                    store(errors, 0, at, error)
                    slope += error * column
                    squares += column * column
                curvature = total(squares)
                spread = np.float32(1) / (curvature + precisions[k])
                variance += curvature * spread
                step, last = (total(slope) - precisions[k] * deviations[group, k]) * spread, k
                means[group, k] = vectors[group, k] + step
                noise = np.float32(jitter) * np.sqrt(spread) * gaussian(seed + group * width + k)
                step = np.float32(1 + relaxation) * step + noise
                vectors[group, k] += step
                deviations[group, k] += step
            variances[group] = variance / total_weight
        for j in range(np.uint64(count)):
            errors[0, j] = (errors[0, j] - step * design[last, j]) / roots[0, j]
        for j in range(np.uint64(count)):
            entry = np.uint64(first) + j
            residuals[np.uint64(rows[entry]) if len(rows) else entry] = errors[0, j]

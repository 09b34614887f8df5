"""Ridge regression of every user's or item's bias and factors, with the other side held fixed."""

from typing import NamedTuple

import numpy as np

from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import allocating_kernel
from base_models.core.ratings import Groups
from base_models.core.simd import LOOK_AHEAD, SIMD_WIDTH, dot, load, prefetch, store
from base_models.core.threads import balanced_blocks, run_blocks


class Side(NamedTuple):
    """The parameters of all users or of all items."""

    factors: Floats
    bias: Floats


class Penalty(NamedTuple):
    """The weight on the square of each of a row's factors, and on the square of its bias."""

    factors: Floats
    bias: Floats
    """Infinity holds the bias where it is."""

    def scaled(self, reg: float) -> "Penalty":
        return Penalty(self.factors * np.float32(reg), self.bias)

    def with_fixed_bias(self) -> "Penalty":
        return Penalty(self.factors, np.full_like(self.bias, np.inf))


def solve_rows(
    groups: Groups,
    own: Side,
    other: Side,
    penalty: Penalty,
    n_steps: int,
    mean: float = 0.0,
    unit: float | None = None,
) -> float:
    """Move `own` towards the minimum of sum (value - biases - own . other)^2 + penalties, in place.

    Each row takes `n_steps` of conjugate gradients from where it stands, which is linear in the number of
    factors (Takacs et al., "Applications of the Conjugate Gradient Method for Implicit Feedback
    Collaborative Filtering", 2011). Returns the sum of squared errors before the move.

    `unit` is the size of a typical factor. By default it is measured on `groups`, which ties their rows.
    """
    # Scaling the bias's column to the size of a factor's keeps it from using up the steps.
    if unit is None:
        unit = factor_size(other.factors[groups.others[:: len(groups.others) // 256 + 1]])
    blocks = balanced_blocks(groups.starts)
    return sum(
        run_blocks(
            _solve_rows, blocks, *groups, *own, *other, *penalty, np.float32(mean), np.float32(unit), n_steps
        )
    )


def factor_size(sample: Floats) -> float:
    """The size of a typical factor in these rows."""
    return max(float(np.sqrt(np.square(sample).sum() / max(sample.size, 1))), 0.05)


# The rows of the kernel's workspace. The bias is the first column after the factors.
_GRADIENT, _DIRECTION, _PRODUCT = range(3)


@allocating_kernel
def _solve_rows(
    start: int,
    stop: int,
    starts: Longs,
    others: Codes,
    values: Floats,
    factors: Floats,
    bias: Floats,
    other_factors: Floats,
    other_bias: Floats,
    penalty: Floats,
    bias_penalty: Floats,
    mean: np.float32,
    unit: np.float32,
    n_steps: int,
) -> float:
    width = factors.shape[1]
    work = np.zeros((3, width + SIMD_WIDTH), np.float32)
    squares = 0.0
    for row in range(start, stop):
        if starts[row] == starts[row + 1]:
            continue
        for k in range(0, width, SIMD_WIDTH):
            store(work, _DIRECTION, k, load(factors, row, k))
        norm = tolerance = np.float32(0)
        # Pass 0 finds the gradient at the starting point; each later one, the curvature along a direction.
        for step in range(n_steps + 1):
            for k in range(0, width, SIMD_WIDTH):
                store(work, _PRODUCT, k, load(work, _DIRECTION, k) * penalty[row])
            shift = work[_DIRECTION, width] * unit if step else bias[row]
            bias_product = shift * bias_penalty[row]
            for entry in range(starts[row], starts[row + 1]):
                other, upcoming = others[entry], others[min(entry + LOOK_AHEAD, len(others) - 1)]
                error = dot(other_factors, other, work, _DIRECTION) + shift
                if step == 0:
                    error += mean + other_bias[other] - values[entry]
                    squares += error * error
                bias_product += error
                for k in range(0, width, SIMD_WIDTH):
                    prefetch(other_factors, upcoming, k)
                    store(work, _PRODUCT, k, load(work, _PRODUCT, k) + load(other_factors, other, k) * error)
            work[_PRODUCT, width] = bias_product * unit if bias_penalty[row] < np.inf else 0

            if step == 0:
                for k in range(0, width + 1, SIMD_WIDTH):
                    store(work, _GRADIENT, k, load(work, _PRODUCT, k))
            else:
                length = norm / dot(work, _DIRECTION, work, _PRODUCT)
                for k in range(0, width, SIMD_WIDTH):
                    store(factors, row, k, load(factors, row, k) - load(work, _DIRECTION, k) * length)
                bias[row] -= shift * length
                for k in range(0, width + 1, SIMD_WIDTH):
                    store(work, _GRADIENT, k, load(work, _GRADIENT, k) - load(work, _PRODUCT, k) * length)
            previous, norm = norm, dot(work, _GRADIENT, work, _GRADIENT)
            tolerance = max(tolerance, norm * np.float32(1e-8))
            if norm <= tolerance + 1e-20:
                break
            momentum = norm / previous if step else np.float32(0)
            for k in range(0, width + 1, SIMD_WIDTH):
                store(work, _DIRECTION, k, load(work, _GRADIENT, k) + load(work, _DIRECTION, k) * momentum)
    return squares

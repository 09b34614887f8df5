"""The precision of each rating's noise: a factor for all, times one for its user and one for its item."""

import numpy as np

from base_models.bayesian_mf.factors import Weights
from base_models.bayesian_mf.paths import row_blocks
from base_models.core.arrays import Codes, Doubles, Floats
from base_models.core.compiled import allocating_kernel, kernel
from base_models.core.ratings import Ratings
from base_models.core.threads import run_blocks

_ITEM_SHAPE = 30.0


def user_shape(ordinal: bool) -> float:
    """How alike users' noise is held to be. With cut points of their own, they have a scale already."""
    return 50.0 if ordinal else 5.0


class Noise:
    """The factors of side 0, users, and side 1, items, have Gamma priors of mean 1."""

    def __init__(self, ratings: Ratings, ordinal: bool) -> None:
        self.codes = ratings.users, ratings.items
        self.counts = ratings.user_counts, ratings.item_counts
        self.shapes = user_shape(ordinal), _ITEM_SHAPE
        self.factors = [np.ones(ratings.n_users), np.ones(ratings.n_items)]
        self.overall = 1.5
        self.weights = np.full(len(ratings), self.overall, np.float32)

    def factored(self, side: int) -> Weights:
        """`weights` as seen from one side."""
        own, other = self.overall * self.factors[side], self.factors[1 - side]
        return Weights(own.astype(np.float32), other.astype(np.float32))

    def draw(self, side: int, residuals: Floats, rng: np.random.Generator) -> None:
        """Draw one side's factors and the overall one, and correct `weights`."""
        codes, counts, shape, old = self.codes[side], self.counts[side], self.shapes[side], self.factors[side]
        blocks = row_blocks(len(codes))
        squares = sum(run_blocks(_sum_squares, blocks, codes, residuals, self.weights, len(counts))) / old
        new = rng.standard_gamma(shape + counts / 2) / (shape + squares / 2)
        overall = rng.standard_gamma(1 + len(codes) / 2) / (1 + squares @ new / self.overall / 2)
        run_blocks(_scale, blocks, codes, new / old * overall / self.overall, self.weights)
        self.factors[side], self.overall = new, float(overall)


@allocating_kernel
def _sum_squares(start: int, stop: int, codes: Codes, residuals: Floats, weights: Floats, n: int) -> Doubles:
    sums = np.zeros(n)
    for row in range(np.uint64(start), np.uint64(stop)):
        sums[np.uint32(codes[row])] += weights[row] * residuals[row] * residuals[row]
    return sums


@kernel
def _scale(start: int, stop: int, codes: Codes, ratios: Doubles, weights: Floats) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        weights[row] *= ratios[np.uint32(codes[row])]

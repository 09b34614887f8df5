"""The precision of each rating: one factor for all, one for its user and one for its item."""

import numpy as np

from base_models.arrays import Codes, Doubles, Floats
from base_models.bayesian_mf.normal import new_seed, uniform
from base_models.bayesian_mf.tune import T
from base_models.compiled import kernel
from base_models.ratings import Ratings
from base_models.threads import even_blocks, run_blocks


class Noise:
    def __init__(self, ratings: Ratings, rng: np.random.Generator) -> None:
        self.ratings, self.rng = ratings, rng
        self.users, self.items = np.ones(ratings.n_users, np.float32), np.ones(ratings.n_items, np.float32)
        self.overall = T.get("alpha0", 1.5)
        self.weights = np.full(len(ratings), self.overall, np.float32)
        self.blocks = even_blocks(len(ratings), max(len(ratings) // 4 + 1, 131_072))

    def draw(self, residuals: Floats) -> None:
        r = self.ratings
        for codes, counts, factors, shape in (
            (r.users, r.user_counts, self.users, T.get("au", 5)),
            (r.items, r.item_counts, self.items, T.get("ai", 20)),
        ):
            squares = sum(run_blocks(_sum_squares, self.blocks, codes, residuals, self.weights, len(counts)))
            ratio = self.rng.standard_gamma(shape + counts / 2) / (shape + squares / factors / 2) / factors
            factors *= ratio
            if factors is self.items:
                overall = self.rng.standard_gamma(1 + len(r) / 2) / (1 + squares @ ratio / self.overall / 2)
                ratio *= overall / self.overall
                self.overall = overall
            run_blocks(_scale, self.blocks, codes, ratio, self.weights)
        if nu := T.get("nu", 0):
            base = np.float32(self.overall) * self.users[r.users] * self.items[r.items]
            self.weights[:] = (
                base * self.rng.standard_gamma((nu + 1) / 2, len(r)) / ((nu - 2 + base * residuals**2) / 2)
            )


@kernel
def _sum_squares(start: int, stop: int, codes: Codes, residuals: Floats, weights: Floats, n: int) -> Doubles:
    sums = np.zeros(n)
    for row in range(np.uint64(start), np.uint64(stop)):
        sums[np.uint32(codes[row])] += weights[row] * residuals[row] * residuals[row]
    return sums


@kernel
def _scale(start: int, stop: int, codes: Codes, ratios: Doubles, weights: Floats) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        weights[row] *= ratios[np.uint32(codes[row])]

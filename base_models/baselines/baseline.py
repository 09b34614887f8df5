"""The global mean with user and item biases."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveInt

from base_models.core.arrays import Codes, Doubles, Floats, Mask
from base_models.core.compiled import allocating_kernel
from base_models.core.model import Cost, Model
from base_models.core.ratings import Pairs, Ratings
from base_models.core.threads import even_blocks, run_blocks


class Baseline(Model):
    """mean + b_u + b_i, by alternating ridge solutions (Koren, "The BellKor Solution", 2009).

    b_i = sum of (r - mean - b_u) / (item_reg + n_i), and likewise b_u. An unseen user or item has bias 0.
    Memory is one number per user and item.

    Args:
        method: "biases", "item_mean" for each item's plain mean, or "global_mean" for no biases.
        user_reg: Shrinks a user's bias as much as this many ratings at the mean would.
        item_reg: The same for an item's bias.
        n_epochs: Rounds of solving for the items and then the users.
        name, random_state: As in `Model`.
    """

    method: Literal["global_mean", "item_mean", "biases"] = "biases"
    user_reg: NonNegativeFloat = 4.0
    item_reg: NonNegativeFloat = 3.0
    n_epochs: PositiveInt = 4

    _per_user = ("user_bias_",)

    def _fit(self, ratings: Ratings) -> None:
        self.mean_ = float(ratings.values.mean(dtype=np.float64))
        self.user_bias_ = np.zeros(ratings.n_users, np.float32)
        self.item_bias_ = np.zeros(ratings.n_items, np.float32)
        if self.method == "item_mean":
            self.item_bias_ = self._solve(ratings.items, ratings.users, self.user_bias_, ratings.item_counts)
        elif self.method == "biases":
            item_weight = ratings.item_counts + self.item_reg
            for _ in range(self.n_epochs):
                self.item_bias_ = self._solve(ratings.items, ratings.users, self.user_bias_, item_weight)
                self._solve_users(ratings)

    def _update_users(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        if self.method == "biases":
            self._solve_users(ratings)

    def _solve_users(self, ratings: Ratings) -> None:
        weights = ratings.user_counts + self.user_reg
        self.user_bias_ = self._solve(ratings.users, ratings.items, self.item_bias_, weights)

    def _solve(self, codes: Codes, others: Codes, other_bias: Floats, weights: NDArray[Any]) -> Floats:
        blocks = even_blocks(len(codes), len(codes) // 4 + 65_536)
        values = self.history_.values
        sums = run_blocks(_sum_residuals, blocks, codes, others, values, other_bias, self.mean_, len(weights))
        return np.asarray(sum(sums) / np.maximum(weights, 1), np.float32)

    def _predict(self, pairs: Pairs) -> Floats:
        return self.user_bias_.take(pairs.users) + self.item_bias_.take(pairs.items) + np.float32(self.mean_)

    def factors(self) -> tuple[Floats, Floats]:
        users, items = self.user_bias_ + np.float32(self.mean_), self.item_bias_
        return np.column_stack([users, np.ones_like(users)]), np.column_stack([np.ones_like(items), items])

    def cost(self, ratings: Ratings) -> Cost:
        return Cost(
            seconds=4e-9 * self.n_epochs * len(ratings), memory=64.0 * (ratings.n_users + ratings.n_items)
        )


@allocating_kernel
def _sum_residuals(
    start: int,
    stop: int,
    codes: Codes,
    others: Codes,
    values: Floats,
    other_bias: Floats,
    mean: float,
    n: int,
) -> Doubles:
    sums = np.zeros(n)
    for row in range(start, stop):
        sums[codes[row]] += values[row] - mean - other_bias[others[row]]
    return sums

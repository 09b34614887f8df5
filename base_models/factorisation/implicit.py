"""Describing a user by the items rated: z_u = sum of y_j over those items, over the root of their number.

The models here store x_u = p_u + z_u and let gradient descent move it freely, so an epoch is linear in the
ratings and runs on the same grid as any other. After each epoch the penalties on p_u and y_j take their own
(proximal) step. That step is a ridge regression of x on the rated sets, which one pass of dual coordinate
ascent keeps up with (Shalev-Shwartz and Zhang, "Stochastic Dual Coordinate Ascent Methods", 2013).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from base_models.arrays import Codes, Floats, Longs
from base_models.compiled import inlined, kernel
from base_models.factorisation.descent import GAIN, KEEP, DescentModel, Epoch, descend
from base_models.factorisation.grid import Grid
from base_models.factorisation.lanes import LANES, load, store, zero_rows, zeros
from base_models.factorisation.model import T
from base_models.ratings import Ratings
from base_models.threads import parallel_map

T.update(y=4.0, own=1.8)


class ImplicitModel(DescentModel, kind="_ImplicitModel"):
    """`implicit_[block]` is `LANES` columns of y. The blocks are independent, so threads take one each."""

    def _fit(self, ratings: Ratings) -> None:
        rng = np.random.default_rng(self.random_state)
        self._start(ratings, rng)
        grid, (users, items) = Grid(ratings, rng), self._sides()
        for epoch in self._implicit_epochs(ratings, rng):
            steps = epoch.user_steps, epoch.item_steps
            self.curve_[epoch.number] = grid.sweep(descend, *users, *items, *steps, np.float32(self.mean_))

    def _implicit_epochs(self, ratings: Ratings, rng: np.random.Generator, n_tables: int = 1) -> Iterator[Epoch]:
        """`_epochs`, with the penalty on the users' factors taken out of the epoch and applied after it."""
        n_blocks = self.user_factors_.shape[1] // LANES
        self.implicit_ = zero_rows(n_blocks * ratings.n_items, n_tables * LANES).reshape(
            n_blocks, ratings.n_items, -1
        )
        duals = zero_rows(*self.user_factors_.shape)
        rated, own_variance = np.flatnonzero(ratings.user_counts), self._own_variance(ratings)
        residuals = self._residuals(ratings)
        for epoch in self._epochs(ratings):
            steps = epoch.user_steps
            steps[:, GAIN] /= steps[:, KEEP]
            steps[:, KEEP] = 1
            yield epoch
            pull = steps[:, GAIN] * np.float32(T["y"] * self.reg_ * self.typical_counts_[0])
            rest = rng.permutation(rated), ratings.by_user.starts, ratings.items, residuals, self.user_factors_
            self._each_block(_regress, *rest, duals, pull, own_variance)

    def _own_variance(self, ratings: Ratings) -> Floats:
        """The penalty on y_j over that on each p_u."""
        return np.float32(T["y"] * self.typical_counts_[0] / T["own"]) / self._penalties(ratings)[0].factors

    def _residuals(self, ratings: Ratings) -> Floats | None:
        """The weight of each rating's item in a second table, if the model has one."""
        return None

    def _describe(self, ratings: Ratings, users: Longs, residuals: Floats | None) -> None:
        """Set x_u = z_u for `users`."""
        self._each_block(_describe, users, ratings.by_user.starts, ratings.items, residuals, self.user_factors_)

    def _each_block(self, work: Any, *args: Any) -> None:
        parallel_map(lambda block: work(self.implicit_[block], block * LANES, *args), range(len(self.implicit_)))

    def _grow(self, ratings: Ratings, before: Ratings) -> None:
        super()._grow(ratings, before)
        self.implicit_ = np.pad(self.implicit_, [(0, 0), (0, ratings.n_items - before.n_items), (0, 0)])
        was_rated = np.pad(before.user_counts, (0, ratings.n_users - before.n_users)) > 0
        self._describe(ratings, np.flatnonzero(~was_rated & (ratings.user_counts > 0)), self._residuals(ratings))


@kernel
def _implicit_sum(table: Floats, start: int, stop: int, items: Codes, residuals: Floats | None) -> Any:
    """One block of z_u, and the squared length of the user's row of the regression."""
    summed, weight = zeros(), np.float32(stop - start)
    for row in range(np.uint64(start), np.uint64(stop)):
        term = load(table, items[row], 0)
        if residuals is not None:
            term += load(table, items[row], LANES) * residuals[row]
            weight += residuals[row] * residuals[row]
        summed += term
    return summed * (1 / np.sqrt(stop - start)), weight / (stop - start)


@kernel
def _describe(
    table: Floats, k: int, users: Longs, starts: Longs, items: Codes, residuals: Floats | None, factors: Floats
) -> None:
    for user in users:
        store(factors, user, k, _implicit_sum(table, starts[user], starts[user + 1], items, residuals)[0])


@kernel
def _regress(
    table: Floats,
    k: int,
    users: Longs,
    starts: Longs,
    items: Codes,
    residuals: Floats | None,
    factors: Floats,
    duals: Floats,
    pull: Floats,
    own_variance: Floats,
) -> None:
    """y is the sum of the users' duals over their rated sets, and p_u is `own_variance` times its dual."""
    for user in users:
        start, stop = starts[user], starts[user + 1]
        z, weight = _implicit_sum(table, start, stop, items, residuals)
        x, dual, slack = load(factors, user, k), load(duals, user, k), own_variance[user] + pull[user]
        change = (x - z - dual * slack) * (1 / (weight + slack))
        store(duals, user, k, dual + change)
        store(factors, user, k, x - (dual + change) * pull[user])
        share = change * (1 / np.sqrt(stop - start))
        for row in range(np.uint64(start), np.uint64(stop)):
            item = items[row]
            store(table, item, 0, load(table, item, 0) + share)
            if residuals is not None:
                store(table, item, LANES, load(table, item, LANES) + share * residuals[row])

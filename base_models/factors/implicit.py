"""Describing a user by the items rated: z_u = sum of y_j over those items, over the root of their number.

The models here store x_u = p_u + z_u and let gradient descent move it freely, so an epoch is linear in the
ratings and runs on the same grid as any other. After each epoch the penalties on p_u and y_j take their own
(proximal) step. That step is a ridge regression of x on the rated sets, which one pass of dual coordinate
ascent keeps up with (Shalev-Shwartz and Zhang, "Stochastic Dual Coordinate Ascent Methods", 2013).
"""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat

from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import kernel, subroutine
from base_models.core.ratings import Ratings
from base_models.core.simd import SIMD_WIDTH, load, store, zero_rows, zeros
from base_models.core.threads import parallel_map
from base_models.factors.descent import GAIN, KEEP, DescentModel, Epoch


class ImplicitModel(DescentModel, kind="_ImplicitModel"):
    """`implicit_[block]` is `SIMD_WIDTH` columns of y. Blocks are independent, so threads take one each."""

    implicit_reg: PositiveFloat = 4.0

    _own_share: ClassVar[float] = 0.55
    """How free p_u is, against a model without z_u. At 0 there is no p_u."""

    def _fit(self, ratings: Ratings) -> None:
        rng = np.random.default_rng(self.random_state)
        self._start(ratings, rng)
        self._descend(ratings, rng, self._implicit_epochs(ratings, rng))

    def _implicit_epochs(self, ratings: Ratings, rng: np.random.Generator) -> Iterator[Epoch]:
        """`_epochs`, with the penalty on the users' factors taken out of each epoch and applied after it."""
        residuals, n_blocks = self._residuals(ratings), self.user_factors_.shape[1] // SIMD_WIDTH
        width = SIMD_WIDTH if residuals is None else 2 * SIMD_WIDTH
        self.implicit_ = zero_rows(n_blocks * ratings.n_items, width).reshape(n_blocks, -1, width)
        duals, rated = zero_rows(*self.user_factors_.shape), np.flatnonzero(ratings.user_counts)
        penalty = self.implicit_reg * self.mean_counts_[0]
        own_variance = self._own_share * penalty / self._penalties(ratings)[0].factors
        for epoch in self._epochs(ratings):
            steps = epoch.user_steps
            steps[:, GAIN] /= steps[:, KEEP]
            steps[:, KEEP] = 1
            yield epoch
            pull = steps[:, GAIN] * np.float32(self.reg_ * penalty)
            self._each_block(_regress, _shuffled(rated, rng), ratings, residuals, duals, pull, own_variance)
            if not self._own_share:
                self._each_block(_describe, rated, ratings, residuals)

    def _residuals(self, ratings: Ratings) -> Floats | None:
        """Each rating's weight on a second vector of its item, if the model has such vectors."""
        return None

    def _each_block(self, work: Callable[..., None], users: Longs, ratings: Ratings, *args: Any) -> None:
        shared = self.user_factors_, users, ratings.by_user.starts, ratings.items, *args
        parallel_map(lambda n: work(self.implicit_[n], n * SIMD_WIDTH, *shared), range(len(self.implicit_)))

    def _grow_items(self, ratings: Ratings, before: Ratings) -> None:
        super()._grow_items(ratings, before)
        self.implicit_ = np.pad(self.implicit_, [(0, 0), (0, ratings.n_items - before.n_items), (0, 0)])

    def _grow_users(self, ratings: Ratings, before: Ratings) -> None:
        """A new user starts from z_u."""
        super()._grow_users(ratings, before)
        known = np.pad(before.user_counts, (0, ratings.n_users - before.n_users)) > 0
        newcomers = np.flatnonzero(~known & (ratings.user_counts > 0))
        self._each_block(_describe, newcomers, ratings, self._residuals(ratings))


def _shuffled(users: Longs, rng: np.random.Generator, run: int = 8) -> Longs:
    """A random order that keeps short runs of neighbours together, as their rows are in memory."""
    order: Longs = (rng.permutation(len(users) // run + 1)[:, None] * run + np.arange(run)).ravel()
    return users[order[order < len(users)]]


@subroutine
def _implicit_sum(table: Floats, start: int, stop: int, items: Codes, residuals: Floats | None) -> Any:
    """One block of z_u, and the squared length of the user's row of the regression."""
    summed, weight = zeros(), np.float32(stop - start)
    for row in range(np.uint64(start), np.uint64(stop)):
        term = load(table, items[row], 0)
        if residuals is not None:
            term += load(table, items[row], SIMD_WIDTH) * residuals[row]
            weight += residuals[row] * residuals[row]
        summed += term
    return summed * (1 / np.sqrt(stop - start)), weight / (stop - start)


@kernel
def _describe(
    table: Floats,
    k: int,
    factors: Floats,
    users: Longs,
    starts: Longs,
    items: Codes,
    residuals: Floats | None,
) -> None:
    """Set x_u = z_u."""
    for user in users:
        store(factors, user, k, _implicit_sum(table, starts[user], starts[user + 1], items, residuals)[0])


@kernel
def _regress(
    table: Floats,
    k: int,
    factors: Floats,
    users: Longs,
    starts: Longs,
    items: Codes,
    residuals: Floats | None,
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
                store(table, item, SIMD_WIDTH, load(table, item, SIMD_WIDTH) + share * residuals[row])

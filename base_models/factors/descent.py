"""Stochastic gradient descent on biases and factors."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import kernel
from base_models.core.ratings import Ratings
from base_models.core.simd import LOOK_AHEAD, SIMD_WIDTH, dot, load, prefetch, store
from base_models.factors.grid import Grid
from base_models.factors.model import FactorModel
from base_models.factors.ridge import Penalty

# The columns of a table of steps: a parameter becomes KEEP * itself + GAIN * error * slope.
GAIN, KEEP, BIAS_GAIN, BIAS_KEEP = range(4)
# Ratings have unit variance, so predicting nothing at all gives 1.
_RUNAWAY_RMSE = 10.0
_USUAL_EPOCHS = 20
_ORDINARY_ERROR = 4.0


class Epoch(NamedTuple):
    """One pass's learning rate, and the steps that it gives each user and item."""

    number: int
    rate: float
    user_steps: Floats
    item_steps: Floats
    max_error: np.float32
    """Errors are clipped to this, so that one outlier cannot blow up its factors."""


class DescentModel(FactorModel, kind="_DescentModel"):
    """A factor model whose steps fade out over `n_epochs`, so that a run of any length converges."""

    n_epochs: PositiveInt = _USUAL_EPOCHS
    learning_rate: PositiveFloat = 0.11

    # Growing from near zero, the strong factors come first, which regularises as much as the penalty does.
    _noise_share: ClassVar[float] = 0.5
    _start_length: ClassVar[float] = 0.08

    def _descend(self, ratings: Ratings, rng: np.random.Generator, epochs: Iterator[Epoch]) -> None:
        grid, (users, items) = Grid(ratings, rng), self._sides()
        for epoch in epochs:
            steps = epoch.user_steps, epoch.item_steps, epoch.max_error
            self.curve_[epoch.number] = grid.sweep(_descend, *users, *items, *steps, np.float32(self.mean_))

    def _epochs(self, ratings: Ratings) -> Iterator[Epoch]:
        """The caller trains each epoch and records its RMSE in `curve_`."""
        user_penalty, item_penalty = self._penalties(ratings)
        users, items = _RowRates.of(ratings.user_counts), _RowRates.of(ratings.item_counts)
        # Fewer epochs get a higher learning rate, up to 1.5 times, so that the steps add up to the same.
        # A run too short for that has less time to learn noise, and so needs a smaller penalty.
        speedup = min(_USUAL_EPOCHS / self.n_epochs, 1.5)
        progress = speedup * self.n_epochs / _USUAL_EPOCHS
        # On a skewed scale large errors are normal: they are not clipped, and the rate is lowered instead.
        sample = ratings.values[:: len(ratings) // 20_000 + 1]
        max_error = np.float32(max(np.quantile(np.abs(sample), 0.999), _ORDINARY_ERROR))
        first_rate = self.learning_rate * speedup * _ORDINARY_ERROR / max_error
        self.curve_ = np.ones(self.n_epochs)
        for number in range(self.n_epochs):
            rate = first_rate * (0.01 + 0.99 * (1 - number / self.n_epochs) ** 2.4)
            user_steps = users.steps(rate, user_penalty.scaled(self.reg_))
            item_steps = items.steps(rate, item_penalty.scaled(self.reg_))
            yield Epoch(number, rate, user_steps, item_steps, max_error)
            if not self.curve_[number] < _RUNAWAY_RMSE:
                raise self._diverged()
            self._adapt_reg(noise=self.curve_[number] * progress**0.6)


class _RowRates(NamedTuple):
    """Each row's multiple of the learning rate. Busy rows take many steps, so they take shorter ones."""

    counts: Floats
    factors: Floats
    bias: Floats

    @classmethod
    def of(cls, counts: Longs) -> "_RowRates":
        n = np.maximum(counts, 1).astype(np.float32)
        factors, bias = np.power(100 / (n + 10), 0.36), np.power(100 / (n + 4), 0.7)
        return cls(n, factors, np.float32(0.17) * bias)

    def steps(self, rate: float, penalty: Penalty) -> Floats:
        """The penalty is applied implicitly, so no size of it can overshoot."""
        rates, bias_rates = np.float32(rate) * self.factors, np.float32(rate) * self.bias
        keep = self.counts / (self.counts + rates * penalty.factors)
        bias_keep = self.counts / (self.counts + bias_rates * penalty.bias)
        return np.column_stack([rates * keep, keep, bias_rates * bias_keep, bias_keep])


@kernel
def _descend(
    start: int,
    stop: int,
    users: Codes,
    items: Codes,
    values: Floats,
    user_factors: Floats,
    user_bias: Floats,
    item_factors: Floats,
    item_bias: Floats,
    user_steps: Floats,
    item_steps: Floats,
    max_error: np.float32,
    mean: np.float32,
) -> float:
    """Step on each rating in turn. Returns the sum of squared errors."""
    squares = 0.0
    for row in range(np.uint64(start), np.uint64(stop)):
        user, item = np.uint32(users[row]), np.uint32(items[row])
        soon = min(row + np.uint64(LOOK_AHEAD), np.uint64(stop - 1))
        next_user, next_item = users[soon], items[soon]
        error = values[row] - mean - user_bias[user] - item_bias[item]
        error -= dot(user_factors, user, item_factors, item)
        squares += error * error
        error = min(max(error, -max_error), max_error)
        user_bias[user] = user_steps[user, BIAS_KEEP] * user_bias[user] + user_steps[user, BIAS_GAIN] * error
        item_bias[item] = item_steps[item, BIAS_KEEP] * item_bias[item] + item_steps[item, BIAS_GAIN] * error
        user_gain, user_keep = user_steps[user, GAIN] * error, user_steps[user, KEEP]
        item_gain, item_keep = item_steps[item, GAIN] * error, item_steps[item, KEEP]
        for k in range(0, user_factors.shape[1], SIMD_WIDTH):
            prefetch(user_factors, next_user, k)
            prefetch(item_factors, next_item, k)
            p, q = load(user_factors, user, k), load(item_factors, item, k)
            store(user_factors, user, k, p * user_keep + q * user_gain)
            store(item_factors, item, k, q * item_keep + p * item_gain)
    return squares

"""Stochastic gradient descent on biases and factors."""

from collections.abc import Iterator

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from base_models.arrays import Codes, Floats, Longs
from base_models.compiled import kernel
from base_models.factorisation.lanes import LANES, dot, load, store
from base_models.factorisation.model import FactorModel, T
from base_models.factorisation.ridge import Penalty
from base_models.ratings import Ratings

T.update(beta=0.4, n0=10, brate=0.5, end=0.05, power=1.0, bbeta=0.6)

# The columns of a table of steps: a parameter becomes KEEP * itself + GAIN * error * slope.
GAIN, KEEP, BIAS_GAIN, BIAS_KEEP = range(4)


class DescentModel(FactorModel, kind="_DescentModel"):
    """A factor model with a learning rate, which falls in a straight line over `n_epochs`."""

    n_epochs: PositiveInt = 20
    learning_rate: PositiveFloat = 0.06

    def _schedule(self, ratings: Ratings) -> Iterator[tuple[float, Floats, Floats]]:
        """Each epoch's learning rate, and the users' and the items' tables of steps."""
        users, items = self._penalties(ratings)
        for rate in self.learning_rate * (
            T["end"] + (1 - T["end"]) * np.linspace(1, 0, self.n_epochs) ** T["power"]
        ):
            yield rate, _steps(rate, ratings.user_counts, users), _steps(rate, ratings.item_counts, items)


def _steps(rate: float, counts: Longs, penalty: Penalty) -> Floats:
    """Busy rows take shorter steps. The penalty is applied implicitly, so no size of it can overshoot."""
    n = np.maximum(counts, 1).astype(np.float32)
    rates = np.float32(rate) * (100 / (n + np.float32(T["n0"]))) ** np.float32(T["beta"])
    bias_rates = np.float32(rate * T["brate"]) * (100 / (n + np.float32(T["n0"]))) ** np.float32(T["bbeta"])
    keep, bias_keep = 1 / (1 + rates * penalty.factors / n), 1 / (1 + bias_rates * penalty.bias / n)
    return np.column_stack([rates * keep, keep, bias_rates * bias_keep, bias_keep])


@kernel
def descend(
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
    mean: np.float32,
    anchors: Floats | None,
) -> float:
    """Step on each rating in turn. A user's factors decay towards its row of `anchors`, or else to zero."""
    squares = 0.0
    for row in range(np.uint64(start), np.uint64(stop)):
        user, item = np.uint32(users[row]), np.uint32(items[row])
        error = values[row] - mean - user_bias[user] - item_bias[item]
        error -= dot(user_factors, user, item_factors, item)
        squares += error * error
        user_bias[user] = user_steps[user, BIAS_KEEP] * user_bias[user] + user_steps[user, BIAS_GAIN] * error
        item_bias[item] = item_steps[item, BIAS_KEEP] * item_bias[item] + item_steps[item, BIAS_GAIN] * error
        user_gain, user_keep = user_steps[user, GAIN] * error, user_steps[user, KEEP]
        item_gain, item_keep = item_steps[item, GAIN] * error, item_steps[item, KEEP]
        for k in range(0, user_factors.shape[1], LANES):
            p, q = load(user_factors, user, k), load(item_factors, item, k)
            moved = p * user_keep + q * user_gain
            if anchors is not None:
                moved += load(anchors, user, k) * (np.float32(1) - user_keep)
            store(user_factors, user, k, moved)
            store(item_factors, item, k, q * item_keep + p * item_gain)
    return squares

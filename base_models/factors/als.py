"""Matrix factorisation with biases, by alternating least squares."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from base_models.core.model import Cost
from base_models.core.ratings import Ratings
from base_models.factors.model import FactorModel
from base_models.factors.ridge import Penalty, solve_rows

# Each solution starts from the last one, so a few steps of conjugate gradients keep up with it.
_N_STEPS = 3


class ALS(FactorModel):
    """mean + b_u + b_i + p_u . q_i, by ridge regression for all users and for all items in turn.

    From Zhou et al., "Large-Scale Parallel Collaborative Filtering for the Netflix Prize", 2008. An unseen
    user or item has zero bias and factors. Memory is `n_factors` numbers per user and item.

    Args:
        n_factors: The length of each vector of factors.
        n_epochs: Rounds of solving for the users and then the items.
        reg: The L2 weight per rating on the factors of a user or item with the mean count. None follows the
            data.
        name, random_state: As in `Model`.
    """

    n_epochs: PositiveInt = 8

    _noise_share: ClassVar[float] = 0.66
    _start_length: ClassVar[float] = 0.2

    def _fit(self, ratings: Ratings) -> None:
        self._start(ratings, np.random.default_rng(self.random_state))
        self._alternate(ratings, *self._penalties(ratings))

    def _alternate(self, ratings: Ratings, user_penalty: Penalty, item_penalty: Penalty) -> None:
        users, items = self._sides()
        self.curve_ = np.ones(self.n_epochs)
        for epoch in range(self.n_epochs):
            solve_rows(ratings.by_user, users, items, user_penalty.scaled(self.reg_), _N_STEPS, self.mean_)
            squares = solve_rows(
                ratings.by_item, items, users, item_penalty.scaled(self.reg_), _N_STEPS, self.mean_
            )
            self.curve_[epoch] = np.sqrt(squares / len(ratings))
            # Exact solutions answer a weaker penalty with smaller errors; the root damps that feedback.
            self._adapt_reg(noise=np.sqrt(self.curve_[epoch]))

    def cost(self, ratings: Ratings) -> Cost:
        return Cost(
            seconds=(3e-8 + 9e-10 * self.n_factors) * self.n_epochs * len(ratings),
            memory=self._factor_bytes(ratings.n_users + ratings.n_items),
        )

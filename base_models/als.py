"""Matrix factorisation with biases, by alternating least squares."""

import numpy as np
from pydantic import PositiveInt

from base_models.factorisation.model import FactorModel, T
from base_models.factorisation.ridge import solve_rows
from base_models.ratings import Ratings

T.update(steps=2)


class ALS(FactorModel):
    """mean + b_u + b_i + p_u . q_i, solving for all users and then all items in turn.

    From Zhou et al., "Large-Scale Parallel Collaborative Filtering for the Netflix Prize", 2008. It needs no
    learning rate. An unseen user or item has zero bias and factors. Memory is `n_factors` numbers per user and item.
    """

    n_epochs: PositiveInt = 10

    def _fit(self, ratings: Ratings) -> None:
        self._start(ratings, np.random.default_rng(self.random_state))
        (users, items), (user_penalty, item_penalty) = self._sides(), self._penalties(ratings)
        self.curve_ = np.ones(self.n_epochs)
        for epoch in range(self.n_epochs):
            solve_rows(ratings.by_user, users, items, user_penalty.scaled(self.reg_), T["steps"], self.mean_)
            squares = solve_rows(ratings.by_item, items, users, item_penalty.scaled(self.reg_), T["steps"], self.mean_)
            self.curve_[epoch] = np.sqrt(squares / len(ratings))
            self._adapt(self.curve_[epoch])

"""Matrix factorisation with biases, by stochastic gradient descent."""

import numpy as np

from base_models.factorisation.descent import DescentModel, descend
from base_models.factorisation.grid import Grid
from base_models.factorisation.ridge import Penalty
from base_models.model import Cost
from base_models.ratings import Ratings


class BiasedMF(DescentModel):
    """mean + b_u + b_i + p_u . q_i (Koren, Bell and Volinsky, "Matrix Factorization Techniques", 2009).

    `biases=False` leaves mean + p_u . q_i. An unseen user or item has zero bias and factors.
    Memory is `n_factors` numbers per user and item, and 12 bytes a rating while fitting.
    """

    biases: bool = True

    def _fit(self, ratings: Ratings) -> None:
        rng = np.random.default_rng(self.random_state)
        self._start(ratings, rng)
        grid, (users, items) = Grid(ratings, rng), self._sides()
        for epoch in self._epochs(ratings):
            steps = epoch.user_steps, epoch.item_steps
            self.curve_[epoch.number] = grid.sweep(descend, *users, *items, *steps, np.float32(self.mean_))

    def _penalties(self, ratings: Ratings) -> list[Penalty]:
        penalties = super()._penalties(ratings)
        return penalties if self.biases else [penalty.with_fixed_bias() for penalty in penalties]

    def cost(self, ratings: Ratings) -> Cost:
        rows = ratings.n_users + ratings.n_items
        return Cost(
            seconds=(5e-9 + 1.2e-10 * self.n_factors) * (self.n_epochs + 2) * len(ratings),
            memory=14.0 * len(ratings) + (4.0 * self.n_factors + 100) * rows,
        )

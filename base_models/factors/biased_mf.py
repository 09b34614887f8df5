"""Matrix factorisation with biases, by stochastic gradient descent."""

import numpy as np

from base_models.core.model import Cost
from base_models.core.ratings import Ratings
from base_models.factors.descent import DescentModel
from base_models.factors.ridge import Penalty


class BiasedMF(DescentModel):
    """mean + b_u + b_i + p_u . q_i (Koren, Bell and Volinsky, "Matrix Factorization Techniques", 2009).

    An unseen user or item has zero bias and factors.
    Memory is `n_factors` numbers per user and item, and 12 bytes a rating while fitting.

    Args:
        n_factors: The length of each vector of factors.
        n_epochs: Passes over the ratings. The learning rate fades to almost 0 over them.
        learning_rate: The first step of a 20-epoch run, for a user or item with 90 ratings. Longer runs, and
            those with more ratings, take smaller steps.
        reg: The L2 weight per rating on the factors of a user or item with the mean count. None follows the
            data.
        biases: False leaves mean + p_u . q_i.
        name, random_state: As in `Model`.
    """

    biases: bool = True

    def _fit(self, ratings: Ratings) -> None:
        rng = np.random.default_rng(self.random_state)
        self._start(ratings, rng)
        self._descend(ratings, rng, self._epochs(ratings))

    def _penalties(self, ratings: Ratings) -> list[Penalty]:
        penalties = super()._penalties(ratings)
        return penalties if self.biases else [penalty.with_fixed_bias() for penalty in penalties]

    def cost(self, ratings: Ratings) -> Cost:
        return Cost(
            seconds=(6e-9 + 2e-10 * self.n_factors) * (self.n_epochs + 1) * len(ratings),
            memory=14.0 * len(ratings) + self._factor_bytes(ratings.n_users + ratings.n_items),
        )

"""Matrix factorisation in which users have no factors of their own."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from base_models.baselines.baseline import Baseline
from base_models.core.arrays import Floats
from base_models.core.model import Cost
from base_models.core.ratings import Ratings
from base_models.factors.implicit import ImplicitModel

# Halving the residuals penalises w_j four times as much as y_j.
_RESIDUAL_SCALE = 0.5


class NSVD(ImplicitModel):
    """mean + b_u + b_i + q_i . sum of (y_j + (r_uj - baseline_uj) w_j) over the user's items / sqrt(n_u).

    Paterek's NSVD ("Improving Regularized Singular Value Decomposition", 2007) in the form that Koren calls
    Asymmetric-SVD (2008). An unseen user or item has zero bias and factors; `update` adds a ridge correction
    to the sum. Memory is `n_factors` numbers per user and three times that per item; fitting adds as much
    again per user and 16 bytes a rating.

    Args:
        implicit_reg: As in `SVDpp`. The penalty on w_j is four times as large.
        n_factors, n_epochs, learning_rate, reg: As in `BiasedMF`.
        name, random_state: As in `Model`.
    """

    n_factors: PositiveInt = 48

    _own_share: ClassVar[float] = 0.0

    def _residuals(self, ratings: Ratings) -> Floats:
        if ratings.whole is None:
            baseline = Baseline().fit(ratings)
        else:
            strangers = np.zeros(ratings.n_users, np.int32)
            baseline = Baseline().fit(ratings.whole).for_users(strangers, ratings)
            baseline = baseline.update(ratings, np.ones(len(ratings), bool))
        return _RESIDUAL_SCALE * (ratings.values - baseline.predict(ratings.pairs))

    def cost(self, ratings: Ratings) -> Cost:
        return Cost(
            seconds=(1e-8 + 6e-10 * self.n_factors) * (self.n_epochs + 1) * len(ratings),
            memory=36.0 * len(ratings) + self._factor_bytes(2 * ratings.n_users + 3 * ratings.n_items),
        )

"""Matrix factorisation with no factors of the user's own."""

from collections.abc import Iterator

import numpy as np

from base_models.arrays import Floats
from base_models.baseline import Baseline
from base_models.factorisation.descent import Epoch
from base_models.factorisation.implicit import ImplicitModel
from base_models.factorisation.model import T
from base_models.ratings import Ratings

T.update(res=1.0)


class NSVD(ImplicitModel):
    """mean + b_u + b_i + q_i . sum of (y_j + (r_uj - baseline_uj) w_j) over the user's items / sqrt(n_u).

    Paterek's NSVD ("Improving Regularized Singular Value Decomposition", 2007) in the form that Koren calls
    Asymmetric-SVD (2008). An unseen user or item has zero bias and factors. Memory is `n_factors` numbers per
    user and three times that per item; fitting adds as much again per user and 16 bytes a rating.
    """

    def _implicit_epochs(self, ratings: Ratings, rng: np.random.Generator, n_tables: int = 2) -> Iterator[Epoch]:
        rated, residuals = np.flatnonzero(ratings.user_counts), self._residuals(ratings)
        for epoch in super()._implicit_epochs(ratings, rng, n_tables):
            if epoch.number:
                self._describe(ratings, rated, residuals)
            yield epoch
        self._describe(ratings, rated, residuals)

    def _own_variance(self, ratings: Ratings) -> Floats:
        return np.zeros(ratings.n_users, np.float32)

    def _residuals(self, ratings: Ratings) -> Floats:
        return np.float32(T["res"]) * (ratings.values - Baseline().fit(ratings).predict(ratings.pairs))

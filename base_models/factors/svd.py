"""The truncated singular value decomposition of the rating matrix."""

from typing import ClassVar

import numpy as np
import scipy
from pydantic import NonNegativeFloat, PositiveInt

from base_models.baselines.baseline import Baseline
from base_models.core.arrays import Floats, Mask
from base_models.core.model import Cost
from base_models.core.ratings import Ratings
from base_models.core.simd import zero_rows
from base_models.factors.als import ALS
from base_models.factors.ridge import Penalty


class SVD(ALS):
    """baseline + U diag(d) V', where d is `singular_values_` and `singular_vectors()` gives U and V.

    With `impute` the gaps hold the model's own predictions and `reg` is taken off every singular value:
    soft-impute (Mazumder, Hastie and Tibshirani, 2010). Its fixed point is reached by alternating ridge
    regressions (Hastie et al., "Matrix Completion and Low-Rank SVD via Fast Alternating Least Squares",
    2015). Without it the gaps are zeros and the decomposition is exact. An unseen user or item has zero
    bias and factors. Memory is `n_factors` numbers for each.

    Args:
        n_factors: The most singular values to keep.
        reg: What soft-impute takes off each singular value. None follows the data.
        impute: Whether to fill the gaps by soft-impute. Without it, `reg` and `n_epochs` play no part in a
            fit.
        centre: Whether to subtract the baseline first.
        n_epochs: Rounds of the alternating regressions.
        name, random_state: As in `Model`.
    """

    n_factors: PositiveInt = 32
    reg: NonNegativeFloat | None = None
    impute: bool = True
    centre: bool = True

    _noise_share: ClassVar[float] = 0.6

    def _fit(self, ratings: Ratings) -> None:
        rng = np.random.default_rng(self.random_state)
        self._start(ratings, rng)
        baseline = Baseline(method="biases" if self.centre else "global_mean").fit(ratings)
        self.user_bias_, self.item_bias_ = baseline.user_bias_, baseline.item_bias_
        self.mean_ = baseline.mean_ if self.centre else 0.0
        if self.impute:
            self._alternate(ratings, *(penalty.with_fixed_bias() for penalty in self._penalties(ratings)))
        else:
            self._decompose(ratings, rng)
        self._diagonalise()

    def _noise_level(self, ratings: Ratings) -> float:
        """Busy rows dominate the singular values of noise, so each count is weighted by itself."""
        sides = ratings.user_counts, ratings.item_counts
        return float(sum(np.sqrt(np.square(counts).sum() / len(ratings)) for counts in sides))

    def _penalties(self, ratings: Ratings) -> list[Penalty]:
        """One penalty for every row is the same as a penalty on the sum of the singular values."""
        even = [Penalty(np.ones_like(factors), bias) for factors, bias in super()._penalties(ratings)]
        return even if self.centre else [penalty.with_fixed_bias() for penalty in even]

    def _decompose(self, ratings: Ratings, rng: np.random.Generator) -> None:
        from scipy.sparse.linalg import svds

        self.user_factors_[:] = self.item_factors_[:] = 0
        residuals = ratings.values - self._predict(ratings.pairs)
        if residuals.any():
            shape = ratings.n_users, ratings.n_items
            matrix = scipy.sparse.csr_array(
                (residuals, ratings.items, ratings.by_user.starts), shape=shape, copy=True
            )
            rank = min(self.n_factors, min(shape) - 1)
            left = svds(matrix, rank, rng=rng)[0]
            self.user_factors_[:, :rank] = left * (ratings.user_counts > 0)[:, None]
            self.item_factors_[:, :rank] = matrix.T @ left

    def _diagonalise(self) -> None:
        """Rewrite the factors as U sqrt(d) and V sqrt(d), which keeps their product."""
        users, items = (side.factors[:, : self.n_factors].astype(np.float64) for side in self._sides())
        user_core, item_core = (np.asarray(np.linalg.qr(side, mode="r")) for side in (users, items))
        left, values, right = np.linalg.svd(user_core @ item_core.T, full_matrices=False)
        rank = np.count_nonzero(values > 1e-6 * max(values[0], 1))
        self.singular_values_, roots = values[:rank], np.sqrt(values[:rank])
        self.user_factors_ = zero_rows(*self.user_factors_.shape)
        self.item_factors_ = zero_rows(*self.item_factors_.shape)
        self.user_factors_[:, :rank] = users @ (item_core.T @ right[:rank].T / roots)
        self.item_factors_[:, :rank] = items @ (user_core.T @ left[:, :rank] / roots)

    def singular_vectors(self) -> tuple[Floats, Floats]:
        """U and V: a row for each user or item code, and a column for each singular value."""
        roots = np.sqrt(self.singular_values_, dtype=np.float32)
        return self.user_factors_[:, : len(roots)] / roots, self.item_factors_[:, : len(roots)] / roots

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        super()._update(ratings, fresh, before)
        self._diagonalise()

    def cost(self, ratings: Ratings) -> Cost:
        seconds, memory = super().cost(ratings)
        return Cost(seconds, 5 * memory + (0 if self.impute else 28.0 * len(ratings)))

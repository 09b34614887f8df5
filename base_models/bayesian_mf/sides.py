"""What is stored for one side, users or items, and what stands in for those that have no rating."""

import copy
from typing import Self

import numpy as np
import scipy

from base_models.bayesian_mf.priors import SET_BLOCKS, Features
from base_models.core.arrays import Codes, Doubles, Floats, Longs, Mask
from base_models.core.component import Component
from base_models.core.ratings import UNKNOWN
from base_models.core.sparse import Sparse

_COLD_REG = 10.0
_COLD_POWER = 0.5


class Side(Component, kind="_BayesianSide"):
    """Posterior means with a row for each code, and the prior in the same basis.

    `noise_` is the side's factor of the noise variance, and `variances_` its term of a score's variance.
    """

    def learn(
        self, factors: Floats, loadings: list[Floats], covariance: Doubles, noise: Doubles, variances: Floats
    ) -> Self:
        self.factors_, self.loadings_, self.covariance_ = factors, loadings, covariance
        self.noise_, self.variances_ = noise.astype(np.float32), variances
        return self

    def prior_means(self, features: list[Features]) -> Floats:
        pairs = zip(features, self.loadings_, strict=True)
        return np.asarray(sum(block.times(loadings) for block, loadings in pairs), np.float32)

    def take(self, codes: Codes | Longs) -> Self:
        """A copy with the rows `codes`, which may be written to."""
        side = copy.copy(self)
        for name in "factors_", "noise_", "variances_":
            setattr(side, name, getattr(self, name)[codes])
        return side

    def grown(self, n_codes: int) -> Self:
        """A copy in which further codes start as `UNKNOWN`."""
        return self.take(grown_rows(len(self.factors_), n_codes))

    def for_others(self, codes: Codes) -> Self:
        """A copy whose prior has loadings only for these `codes` of the other side."""
        side = copy.copy(self)
        side.loadings_ = list(self.loadings_)
        for block in SET_BLOCKS:
            if block < len(self.loadings_):
                loadings = self.loadings_[block]
                fitted = codes < len(loadings)  # Codes that an update added have none.
                side.loadings_[block] = loadings[codes * fitted] * fitted[:, None]
        return side

    def fill_unrated(self, counts: Longs, attributes: Sparse | None, other_moments: Doubles) -> None:
        """Regress the factors on the attributes alone, since without ratings the implicit set is no guide.

        Queries meet the active more often than the idle, so the active count for more.
        """
        unrated: Mask = counts == 0
        weights = counts**_COLD_POWER / np.mean(counts[~unrated] ** _COLD_POWER)
        centre = np.average(self.factors_, axis=0, weights=weights)
        centred = self.factors_ - centre.astype(np.float32)
        self.factors_[unrated] = centre
        if attributes is not None:
            weighted = scipy.sparse.csr_array(attributes.multiply(weights[:, None]))
            usual = weighted.sum(axis=0) / weights.sum()
            gram = (weighted.T @ attributes).toarray() - weights.sum() * np.outer(usual, usual)
            slopes = np.linalg.solve(gram + _COLD_REG * np.eye(len(gram)), weighted.T @ centred)
            described = np.flatnonzero(unrated & (np.diff(attributes.indptr) > 0))
            self.factors_[described] += attributes[described] @ slopes - usual @ slopes
        self.noise_[unrated] = np.average(self.noise_, weights=weights)
        spread = np.sum(moments(centred, weights) * other_moments)
        self.variances_[unrated] = spread + np.average(self.variances_, weights=weights)


def grown_rows(n_before: int, n_codes: int) -> Longs:
    """The row from which each code starts after more were added."""
    return np.concatenate([np.arange(n_before), np.full(n_codes - n_before, UNKNOWN)])


def moments(vectors: Floats, weights: Longs | Doubles) -> Doubles:
    """The weighted mean of the vectors' outer products."""
    scaled = vectors * np.sqrt(weights / weights.sum(), dtype=np.float32)[:, None]
    return np.asarray(scaled.T @ scaled, np.float64)

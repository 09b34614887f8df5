"""What each model adds to the others, measured with a ridge."""

from collections.abc import Collection

import numpy as np

from base_models.core import Doubles, Longs
from blend.stackers import ridge
from blend.stackers.linear import Linear
from blend.stackers.newton import moments_at
from blend.stackers.out_of_fold import OutOfFold

_REG = 1e-4


class Ablation:
    """Cross-validates a ridge on any subset of the models, from one pass over the rows.

    The error is that of the objective's surrogate, by its quadratic around the linear blend of all models.
    """

    def __init__(self, oof: OutOfFold) -> None:
        self._oof, blend = oof, Linear(reg=_REG).fit(oof).predict(oof)
        centre = float(blend.mean())
        # One stray value of a feature that hardly varies would swamp the error of its fold.
        some = np.sort(oof.features[:: len(oof) // 5000 + 1], axis=0)
        bounds = some[len(some) // 100], some[-1 - len(some) // 100]

        def design(rows: Longs) -> Doubles:
            return np.hstack([oof.predictions[rows] - centre, oof.features[rows].clip(*bounds)])

        self._parts = moments_at(design, np.full(len(oof), centre), blend - centre, oof, 0)
        residuals, curvatures = oof.quadratic(blend)
        self._constant = oof.surrogate(blend) - float(
            np.sum(residuals**2 * (1 if curvatures is None else curvatures))
        )

    def error(self, models: Collection[str], *, features: bool) -> float:
        """With `features`, the ridge also sees the meta-features and these models' signals."""
        oof = self._oof
        predictions = [name in models for name in oof.model_names]
        signals = [features and owner in (None, *models) for owner in oof.feature_owners]
        wanted = np.array([True, *predictions, *signals, True])  # The intercept first, and the target last.
        total = self._constant + ridge.cross_validated_error(self._parts[:, wanted][:, :, wanted], _REG)
        return oof.objective.error(
            np.array(max(total, 1e-12) / (len(oof) if oof.weights is None else oof.weights.sum()))
        )

"""What each model adds to the others, measured with a ridge."""

from collections.abc import Collection

import numpy as np

from blend.stackers import ridge
from blend.stackers.out_of_fold import OutOfFold

_REG = 1e-4


class Ablation:
    """Cross-validates a ridge on any subset of the models, from one pass over the rows."""

    def __init__(self, oof: OutOfFold) -> None:
        self._oof, centre = oof, oof.targets.mean()
        self._parts = ridge.fold_moments(
            lambda rows: np.hstack([oof.predictions[rows] - centre, oof.features[rows]]),
            oof.targets - centre,
            oof,
        )

    def rmse(self, models: Collection[str], *, features: bool) -> float:
        """With `features`, the ridge also sees the meta-features and these models' signals."""
        predictions = [name in models for name in self._oof.model_names]
        signals = [features and owner in (None, *models) for owner in self._oof.feature_owners]
        wanted = np.array([True, *predictions, *signals, True])  # The intercept first, and the target last.
        error = ridge.cross_validated_error(self._parts[:, wanted][:, :, wanted], _REG)
        return float(np.sqrt(max(error, 1e-12) / self._parts[:, 0, 0].sum()))

"""A stacker for one kind of query, guarded against rows unlike any that it has seen."""

from collections.abc import Sequence

import numpy as np
from pydantic import InstanceOf

from base_models.core.arrays import Doubles, Longs, Mask
from base_models.core.component import Component
from blend.intervals import LEVELS, Intervals
from blend.out_of_fold import Evidence, OutOfFold
from blend.scale import Scale
from blend.stackers import Stacker, Trial

STATUSES = ("ok", "unknown_user", "unknown_item", "unknown_both")


def status_codes(known_user: Mask, known_item: Mask) -> Longs:
    """Positions in `STATUSES`."""
    return ~known_user + 2 * (~known_item).astype(np.int64)


def statuses_of(evidence: Evidence) -> Longs:
    return status_codes(evidence.feature("user_count") > 0, evidence.feature("item_count") > 0)


def best_model(oof: OutOfFold, among: Sequence[str] = ()) -> str:
    """The model with the least error, of those named or else of all."""
    errors = dict(zip(oof.model_names, np.square(oof.predictions.T - oof.targets).mean(axis=1), strict=True))
    return min(among or oof.model_names, key=errors.__getitem__)


class Blender(Component):
    """A stacker with its intervals.

    Where the held-out rows had next to no unknown users, or items, the stacker has learned nothing about
    them. Such queries get the `fallback` model's prediction, and intervals as wide as the ratings' spread.

    Except after a cut in time, the unknown users among held-out rows are those who rated only once or twice,
    and they are unlike real newcomers. An unknown user dated after training therefore gets the fallback too,
    and any other the mean of the two, which keeps three quarters of a gain and a quarter of a loss.
    """

    stacker: InstanceOf[Stacker]
    fallback: str

    def fit(self, oof: OutOfFold, scale: Scale) -> Trial:
        self.stacker_ = self.stacker.unfitted()
        trial = self.stacker_.fit_on_trial(oof)
        self.intervals_ = Intervals().fit(oof.take(trial.rows), scale.clip(trial.predictions[trial.chosen]))
        counts = np.bincount(statuses_of(oof), minlength=len(STATUSES))
        self.familiar_ = (counts >= max(100, len(oof) / 100)) | (counts == counts.max())
        self.forward_ = oof.forward
        self.spreads_ = np.quantile(np.abs(oof.targets - scale.mean), LEVELS)
        return trial

    def predict(self, evidence: Evidence, statuses: Longs, after_training: Mask) -> Doubles:
        trust = self.familiar_[statuses].astype(np.float64)
        if not self.forward_:
            trust *= np.where(statuses % 2, 0.5 * ~after_training, 1)  # Odd statuses have an unknown user.
        fallback = evidence.predictions[:, evidence.model_names.index(self.fallback)]
        return np.asarray(trust * self.stacker_.predict(evidence) + (1 - trust) * fallback)

    def half_widths(self, evidence: Evidence, predictions: Doubles, level: float) -> Doubles:
        calibrated = self.intervals_.half_widths(evidence, predictions, level)
        widest = np.maximum(calibrated, np.interp(level, LEVELS, self.spreads_))
        return np.where(self.familiar_[statuses_of(evidence)], calibrated, widest)

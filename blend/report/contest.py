"""The blend against the best single model, on the rows of the leaderboard."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from base_models.core.arrays import Doubles, Mask
from blend.fitted import Fitted
from blend.metrics import rmse, rmse_difference_interval
from blend.out_of_fold import OutOfFold
from blend.report import bands

_MIN_GROUPS = 20  # A bootstrap over fewer is far too sure of itself.


class Result(NamedTuple):
    """The two RMSEs on some of the rows."""

    n_rows: int
    blend: float
    single: float

    @property
    def gain(self) -> float:
        return self.single - self.blend

    @property
    def share_gained(self) -> float:
        return self.gain / self.single if self.single else 0.0


@dataclass(frozen=True, eq=False)
class Contest:
    """Predictions, clipped as in scoring, for rows that neither a model nor the stacker had fitted."""

    rows: OutOfFold
    stacker_name: str
    single_name: str
    blend: Doubles
    single: Doubles

    @classmethod
    def of(cls, fitted: Fitted) -> Self | None:
        """None if no rows were held out."""
        if fitted.oof is None or fitted.trial is None:
            return None
        rows, trial, clip = fitted.oof.take(fitted.trial.rows), fitted.trial, fitted.ensemble.scale.clip
        best = fitted.leaderboard.filter(role="model")["name"][0]
        single = rows.predictions[:, rows.model_names.index(best)]
        return cls(rows, trial.chosen, best, clip(trial.predictions[trial.chosen]), clip(single))

    @cached_property
    def overall(self) -> Result:
        return self._result(np.ones(len(self.rows), bool))

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """95% bounds on the gain in RMSE, or None if the rows are too few to give any."""
        rows = self.rows
        # After a cut in time, an item's errors move together just as a user's do.
        groupings = [rows.users, rows.items] if rows.forward else [rows.users]
        if min(len(np.unique(groups)) for groups in groupings) < _MIN_GROUPS:
            return None
        errors = self.single - rows.targets, self.blend - rows.targets
        lows, highs = zip(*(rmse_difference_interval(*errors, groups) for groups in groupings), strict=True)
        return min(lows), max(highs)

    @property
    def verdict(self) -> Literal["paid", "hurt", "unclear", "too_few"]:
        if self.interval is None:
            return "too_few"
        low, high = self.interval
        return "paid" if low > 0 else "hurt" if high < 0 else "unclear"

    def by_count(self, feature: str) -> dict[str, Result]:
        return self._results(bands.by_count(self.rows, feature))

    def by_date(self) -> dict[str, Result]:
        return self._results(bands.by_date(self.rows))

    def by_status(self) -> dict[str, Result]:
        return self._results(bands.by_status(self.rows))

    def calibration(self, predictions: Doubles) -> Doubles:
        """The mean prediction, and below it the mean rating, in each tenth of `predictions`."""
        tenths = bands.by_tenth(predictions)
        return np.array([[each[own].mean() for own in tenths] for each in (predictions, self.rows.targets)])

    def _results(self, banded: bands.Bands) -> dict[str, Result]:
        return {label: self._result(own) for label, own in banded.items()}

    def _result(self, own: Mask) -> Result:
        targets = self.rows.targets[own]
        return Result(len(targets), rmse(self.blend[own] - targets), rmse(self.single[own] - targets))

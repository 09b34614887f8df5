"""The blend against the best single model, on the rows of the leaderboard."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from base_models.core import Doubles, Mask
from blend.ensemble import ListValidation
from blend.ensemble.artifact import Artifact
from blend.report import bands
from blend.stackers.objective import mean_interval
from blend.stackers.out_of_fold import OutOfFold

_MIN_GROUPS = 20  # A bootstrap over fewer is far too sure of itself.


class Errors(NamedTuple):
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
class Gain:
    """Predictions, clipped as in scoring, for rows that neither a model nor the stacker had fitted."""

    rows: OutOfFold
    stacker_name: str
    single_name: str
    blend: Doubles
    single: Doubles

    @classmethod
    def of(cls, artifact: Artifact) -> Self | None:
        """None if no rows were held out."""
        if artifact.oof is None or (found := artifact.validation) is None:
            return None
        rows, best = artifact.oof.take(found.rows), artifact.leaderboard.filter(role="model")["name"][0]
        linked = found.served, rows.predictions[:, rows.model_names.index(best)]
        blend, single = (artifact.ensemble.scale.clip(rows.objective.inverse_link(each)) for each in linked)
        return cls(rows, found.chosen, best, blend, single)

    @cached_property
    def overall(self) -> Errors:
        return self._result(np.ones(len(self.rows), bool))

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """95% bounds on the gain in RMSE, or None if the rows are too few to give any."""
        groupings, bounds = self.rows.groupings, self.rows.objective.difference_interval
        if min(len(np.unique(groups)) for groups in groupings) < _MIN_GROUPS:
            return None
        blend, single = self._losses
        lows, highs = zip(*(bounds(single, blend, groups) for groups in groupings), strict=True)
        return min(lows), max(highs)

    @property
    def verdict(self) -> Literal["paid", "hurt", "unclear", "too_few"]:
        if self.interval is None:
            return "too_few"
        low, high = self.interval
        return "paid" if low > 0 else "hurt" if high < 0 else "unclear"

    def by_count(self, feature: str) -> dict[str, Errors]:
        return self._results(bands.by_count(self.rows, feature))

    def by_date(self) -> dict[str, Errors]:
        return self._results(bands.by_date(self.rows))

    def by_status(self) -> dict[str, Errors]:
        return self._results(bands.by_status(self.rows))

    def calibration(self, predictions: Doubles) -> Doubles:
        """The mean prediction, and below it the mean rating, in each tenth of `predictions`."""
        tenths = bands.by_tenth(predictions)
        return np.array([[each[own].mean() for own in tenths] for each in (predictions, self.rows.targets)])

    def _results(self, banded: bands.Bands) -> dict[str, Errors]:
        return {label: self._result(own) for label, own in banded.items()}

    def _result(self, own: Mask) -> Errors:
        return Errors(int(own.sum()), *(self.rows.objective.error(losses[own]) for losses in self._losses))

    @cached_property
    def _losses(self) -> list[Doubles]:
        return [self.rows.objective.losses(each, self.rows.targets) for each in (self.blend, self.single)]


def list_gain(found: ListValidation) -> dict[str, Any]:
    """The served lists against the best single ranker's, with 95% bounds if there are enough users."""
    gains, n_users = found.served_ndcg - found.best_ranker_ndcg, len(found.users)
    ndcg, best = (float(each.sum()) / max(n_users, 1) for each in (found.served_ndcg, found.best_ranker_ndcg))
    figures = {
        "ndcg": ndcg,
        "best_ndcg": best,
        "share_gained": ndcg / best - 1 if best else 0,
        "n_users": n_users,
    }
    return found.settings() | figures | {"interval": mean_interval(gains) if n_users >= _MIN_GROUPS else None}

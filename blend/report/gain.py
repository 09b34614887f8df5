"""The blend against the best single model, on the rows of the leaderboard."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from base_models.core import Doubles, Mask
from blend.ensemble import ListValidation
from blend.report import bands
from blend.stackers.objective import Objective, mean_interval
from blend.stackers.out_of_fold import OutOfFold
from blend.stackers.stacker import CrossValidation

_MIN_GROUPS = 20  # A bootstrap over fewer is far too sure of itself.


class Errors(NamedTuple):
    """The two errors on some of the rows."""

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
    def of(
        cls,
        oof: OutOfFold,
        found: CrossValidation,
        leaderboard: pl.DataFrame,
        clip: Callable[[Doubles], Doubles],
    ) -> Self:
        rows, best = oof.take(found.rows), leaderboard.filter(role="model")["name"][0]
        single = oof.objective.inverse_link(rows.predictions[:, rows.model_names.index(best)])
        return cls(rows, found.chosen, best, clip(oof.predicted(found.served)), clip(single))

    def to_state(self) -> dict[str, Any]:
        """What a stack saves, which keeps no other out-of-fold rows."""
        rows = {name: getattr(self.rows, name) for name in ("targets", "groups", "weights")}
        return rows | {
            name: getattr(self, name) for name in ("stacker_name", "single_name", "blend", "single")
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], objective: Objective) -> Self:
        own, zeros = dict(state), np.zeros(len(state["targets"]), np.int32)
        known = {name: own.pop(name) for name in ("targets", "groups", "weights")}
        unknown = dict.fromkeys(["probe", "users", "items", "times", "folds"], zeros)
        return cls(
            OutOfFold.of_columns([], np.empty((len(zeros), 0)), objective=objective, **known, **unknown),
            **own,
        )

    @cached_property
    def overall(self) -> Errors:
        return self._result(np.ones(len(self.rows), bool))

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """95% bounds on the gain, or None if the rows are too few to give any."""
        groupings, bounds = self.rows.groupings, self.rows.objective.difference_interval
        if min(len(np.unique(groups)) for groups in groupings) < _MIN_GROUPS:
            return None
        blend, single = map(self.rows.losses_of, (self.blend, self.single))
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
        rows = self.rows
        targets, weights = rows.targets[own], None if rows.weights is None else rows.weights[own]
        blend, single = (
            rows.objective.error_of(each[own], targets, weights) for each in (self.blend, self.single)
        )
        return Errors(len(targets), blend, single)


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

"""The objectives of a target that is 0 or 1."""

from typing import Self

import numpy as np
import scipy
from pydantic import Field

from base_models.core import BlendError, Doubles, Floats, Longs, Mask, allocating_kernel
from blend.stackers.objective import Objective, Quadratic

_TINY = 1e-15


class LogLoss(Objective, kind="logloss"):
    """Stackers blend log-odds, and never return 0 or 1.

    Args:
        least: The least probability that the rows can vouch for. Results keep this far from 0 and 1, and
            the link grows only slowly past it, so that one model's certainty cannot outweigh the rest.
        floor: The models' predictions are first held this far from 0 and 1.
    """

    least: float = 1e-6
    floor: float = _TINY

    title = "log loss"

    @classmethod
    def of(cls, targets: Doubles, predictions: Doubles) -> Self:
        require_two_classes(targets, cls.kind)
        return cls(least=float(np.clip(0.1 / len(targets), 1e-9, 1e-3)))

    def link(self, predictions: Doubles) -> Doubles:
        return _tempered_logits(predictions.ravel(), self.floor, self._limit).reshape(predictions.shape)

    def inverse_link(self, linked: Doubles) -> Doubles:
        excess = np.clip(np.abs(linked) - self._limit, 0, 5)
        return np.asarray(scipy.special.expit(linked + np.copysign(np.expm1(excess) - excess, linked)))

    def response(self, linked: Doubles) -> Doubles:
        return np.asarray(scipy.special.expit(np.clip(linked, -self._limit, self._limit)))

    def losses(self, predictions: Doubles, targets: Doubles, weights: Doubles | None = None) -> Doubles:
        return -np.log(np.maximum(np.abs(1 - targets - predictions), _TINY))

    def surrogate(self, linked: Doubles, targets: Doubles) -> Doubles:
        return np.asarray(np.maximum(linked, 0) + np.log1p(np.exp(-np.abs(linked))) - targets * linked)

    def quadratic(self, linked: Doubles, targets: Doubles) -> Quadratic:
        chances = scipy.special.expit(linked)
        curvatures = np.maximum(chances * (1 - chances), self.least)
        return Quadratic((targets - chances) / curvatures, curvatures / 2)

    def metrics(self, predictions: Doubles, targets: Doubles, weights: Doubles | None) -> dict[str, float]:
        loss, misordered = (each().error_of(predictions, targets, weights) for each in (LogLoss, AUC))
        return {"logloss": loss, "auc": 1 - misordered} | super().metrics(predictions, targets, weights)

    @property
    def _limit(self) -> float:
        return float(np.log(1 / self.least - 1))


class AUC(LogLoss, kind="auc"):
    """Stackers fit the log loss, and are judged by 1 - AUC: the share of pairs that they put in wrong order.

    Args:
        scales: For each column that is a score and no probability, its position, median and spread.
    """

    scales: list[tuple[int, float, float]] = Field(default_factory=list)

    title = "1 - AUC"

    @classmethod
    def of(cls, targets: Doubles, predictions: Doubles) -> Self:
        scores = np.flatnonzero(~are_probabilities(predictions)).tolist()
        scales = [
            (n, float(np.median(predictions[:, n])), float(predictions[:, n].std()) or 1.0) for n in scores
        ]
        return super().of(targets, predictions).unfitted(scales=scales)

    def link(self, predictions: Doubles) -> Doubles:
        linked = super().link(predictions)
        for column, median, spread in self.scales if predictions.ndim == 2 else ():
            linked[:, column] = 2 * np.arcsinh((predictions[:, column] - median) / spread)
        return linked

    def as_error(self, figure: float) -> float:
        return 1 - figure

    def response(self, linked: Doubles) -> Doubles:
        """Not held to `least`, which would tie the surest rows."""
        return np.asarray(scipy.special.expit(30 * np.tanh(linked / 30)))

    def losses(self, predictions: Doubles, targets: Doubles, weights: Doubles | None = None) -> Doubles:
        """Each row's influence on 1 - AUC (DeLong et al., 1988), so that errors of a mean apply to it."""
        weights = np.ones(len(targets)) if weights is None else weights
        return _misordered(np.argsort(predictions), predictions, targets > 0, weights)


def are_probabilities(predictions: Doubles) -> Mask:
    """For each column."""
    return np.asarray((predictions.min(axis=0) >= -1e-6) & (predictions.max(axis=0) <= 1 + 1e-6))


def is_binary(targets: Doubles | Floats) -> bool:
    return bool(((targets == 0) | (targets == 1)).all() and 0 < np.count_nonzero(targets) < len(targets))


def require_two_classes(targets: Doubles | Floats, metric: str) -> None:
    if not is_binary(targets):
        levels = np.unique(targets)
        raise BlendError(
            f"--metric {metric} needs a target of two classes, 0 and 1, but this one has {len(levels):,} "
            f"value(s), from {levels[0]:g} to {levels[-1]:g}. Of several classes, take one against the rest."
        )


@allocating_kernel
def _tempered_logits(chances: Doubles, floor: float, limit: float) -> Doubles:
    logits = np.empty(len(chances))
    for row, given in enumerate(chances):
        chance = min(max(given, floor), 1 - floor)
        logit = np.log(chance / (1 - chance))
        logits[row] = (
            logit if abs(logit) <= limit else np.copysign(limit + np.log1p(abs(logit) - limit), logit)
        )
    return logits


@allocating_kernel
def _misordered(order: Longs, scores: Doubles, positive: Mask, weights: Doubles) -> Doubles:
    """A tie counts half. With one class only, every loss is a half."""
    totals = np.zeros(2)
    for row in order:
        totals[np.int64(positive[row])] += weights[row]
    shares, below, tied = np.full(len(order), 0.5), np.zeros(2), np.zeros(2)
    if totals[0] == 0 or totals[1] == 0:
        return shares
    start, error = 0, 0.0
    for last, row in enumerate(order):
        tied[np.int64(positive[row])] += weights[row]
        if last + 1 == len(order) or scores[order[last + 1]] != scores[row]:
            negatives_above = 1 - (below[0] + tied[0] / 2) / totals[0]
            positives_below = (below[1] + tied[1] / 2) / totals[1]
            for place in range(start, last + 1):
                shares[order[place]] = negatives_above if positive[order[place]] else positives_below
            error += tied[1] / totals[1] * negatives_above
            below[0], below[1] = below[0] + tied[0], below[1] + tied[1]
            start, tied[0], tied[1] = last + 1, 0.0, 0.0
    for row in range(len(shares)):
        shares[row] = (
            error + (shares[row] - error) * (totals[0] + totals[1]) / totals[np.int64(positive[row])]
        )
    return shares

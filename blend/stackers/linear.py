"""Stackers that give each model one weight."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from base_models.core.arrays import Doubles, Longs
from blend.out_of_fold import Evidence, OutOfFold
from blend.stackers import ridge
from blend.stackers.rounds import deal
from blend.stackers.stacker import Stacker


class _Weighted(Stacker):
    """Predicts `intercept_ + predictions @ weights_`."""

    @property
    def reads_features(self) -> bool:
        return False

    def _keep(self, intercept: float, weights: Doubles) -> None:
        self.intercept_, self.weights_ = float(intercept), weights

    def _predict(self, evidence: Evidence) -> Doubles:
        return ridge.apply(np.concatenate([[self.intercept_], self.weights_]), evidence.predictions)


def centred_moments(oof: OutOfFold, parts: Longs, n_parts: int) -> Doubles:
    """`ridge.moments` of the predictions and the target, both less the mean target."""
    centre = oof.targets.mean()
    return ridge.moments(lambda rows: oof.predictions[rows] - centre, oof.targets - centre, parts, n_parts)


class Mean(_Weighted, kind="mean"):
    """The plain mean of the models."""

    def _fit(self, oof: OutOfFold) -> None:
        self._keep(0, np.full(len(oof.model_names), 1 / len(oof.model_names)))


class Linear(_Weighted, kind="linear"):
    """Ridge regression on the predictions (Toescher, Jahrer and Bell, "The BigChaos Solution", 2009).

    `reg=None` cross-validates the penalty. `non_negative` forbids one model to cancel another.
    """

    reg: NonNegativeFloat | None = None
    non_negative: bool = False

    def _fit(self, oof: OutOfFold) -> None:
        parts = centred_moments(oof, deal(oof.users, 5, self.random_state), 5)
        coefficients = ridge.solve_cross_validated(parts, self.reg, self.non_negative)
        weights = coefficients[1:]
        self._keep(coefficients[0] + oof.targets.mean() * (1 - weights.sum()), weights)


class Greedy(_Weighted, kind="greedy"):
    """The mean of models picked one at a time, with repeats (Caruana et al., "Ensemble Selection", 2004)."""

    n_steps: PositiveInt = 50

    def _fit(self, oof: OutOfFold) -> None:
        moment = centred_moments(oof, np.zeros(len(oof), np.int64), 1)[0]
        gram, towards = moment[1:-1, 1:-1], moment[1:-1, -1]
        picks, best = np.zeros(len(gram)), np.inf
        for step in range(1, self.n_steps + 1):
            options = (picks + np.eye(len(gram))) / step
            losses = ((options @ gram) * options).sum(axis=1) - 2 * options @ towards
            picks[losses.argmin()] += 1
            if losses.min() < best:
                best = losses.min()
                self._keep(0, picks / step)

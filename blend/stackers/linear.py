"""Stackers that give each model one weight."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from base_models.core import Doubles
from blend.stackers import ridge
from blend.stackers.out_of_fold import OutOfFold, StackerInputs
from blend.stackers.stacker import Stacker


class _Weighted(Stacker):
    """Predicts `intercept_ + predictions @ weights_`."""

    @property
    def reads_features(self) -> bool:
        return False

    def _keep(self, intercept: float, weights: Doubles) -> None:
        self.intercept_, self.weights_ = float(intercept), weights

    def _predict(self, queries: StackerInputs) -> Doubles:
        return ridge.apply(np.concatenate([[self.intercept_], self.weights_]), queries.predictions)


def _centred_moments(oof: OutOfFold, seed: int) -> Doubles:
    centre = oof.targets.mean()
    return ridge.fold_moments(lambda rows: oof.predictions[rows] - centre, oof.targets - centre, oof, seed)


class Single(_Weighted, kind="single"):
    """The model with the least loss, of those named in `among` or else of all."""

    among: list[str] = Field(default_factory=list)

    def _fit(self, oof: OutOfFold) -> None:
        losses = {
            name: oof.losses(own).sum() for name, own in zip(oof.model_names, oof.predictions.T, strict=True)
        }
        self.chosen_ = min([name for name in self.among if name in losses] or losses, key=losses.__getitem__)
        self._keep(0, (np.array(oof.model_names) == self.chosen_).astype(np.float64))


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
        parts = _centred_moments(oof, self.random_state)
        coefficients = ridge.solve_cross_validated(parts, self.reg, self.non_negative)
        weights = coefficients[1:]
        self._keep(coefficients[0] + oof.targets.mean() * (1 - weights.sum()), weights)


class Greedy(_Weighted, kind="greedy"):
    """The mean of up to `n_steps` models, picked one at a time with repeats (Caruana et al., 2004)."""

    n_steps: PositiveInt = 50

    def _fit(self, oof: OutOfFold) -> None:
        moment = _centred_moments(oof, 0).sum(axis=0)
        gram, towards = moment[1:-1, 1:-1], moment[1:-1, -1]
        picks, best = np.zeros(len(gram)), np.inf
        for step in range(1, self.n_steps + 1):
            options = (picks + np.eye(len(gram))) / step
            losses = ((options @ gram) * options).sum(axis=1) - 2 * options @ towards
            picks[losses.argmin()] += 1
            if losses.min() < best:
                best = losses.min()
                self._keep(0, picks / step)

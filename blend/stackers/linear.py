"""Stackers that give each model one weight."""

from collections.abc import Callable

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from base_models.core import Doubles
from blend.stackers import ridge
from blend.stackers.newton import fit_linear
from blend.stackers.objective import Objective
from blend.stackers.out_of_fold import OutOfFold, StackerInputs
from blend.stackers.stacker import Stacker

_MOST_GREEDY_ROWS = 200_000
_N_SHORTLISTED = 4


class _Weighted(Stacker):
    """Predicts `intercept_ + predictions @ weights_`."""

    @property
    def reads_features(self) -> bool:
        return False

    def _keep(self, intercept: float, weights: Doubles) -> None:
        self.intercept_, self.weights_ = float(intercept), weights

    def _predict(self, queries: StackerInputs) -> Doubles:
        return ridge.apply(np.concatenate([[self.intercept_], self.weights_]), queries.predictions)


class _Averaged(_Weighted):
    """A weighted mean on the targets' own scale: of probabilities, and not of their log-odds."""

    def _fit(self, oof: OutOfFold) -> None:
        self.objective_: Objective = oof.objective
        self._keep(0, self._shares(oof))

    def _shares(self, oof: OutOfFold) -> Doubles:
        raise NotImplementedError

    def _predict(self, queries: StackerInputs) -> Doubles:
        predictions = self.objective_.inverse_link(queries.predictions)
        return self.objective_.link(ridge.apply(np.append(0, self.weights_), predictions))


class Single(_Weighted, kind="single"):
    """The model with the least loss, of those named in `among` or else of all."""

    among: list[str] = Field(default_factory=list)

    def _fit(self, oof: OutOfFold) -> None:
        losses = {
            name: oof.losses(own).sum() for name, own in zip(oof.model_names, oof.predictions.T, strict=True)
        }
        self.chosen_ = min([name for name in self.among if name in losses] or losses, key=losses.__getitem__)
        self._keep(0, (np.array(oof.model_names) == self.chosen_).astype(np.float64))


class Mean(_Averaged, kind="mean"):
    """The plain mean of the models."""

    def _shares(self, oof: OutOfFold) -> Doubles:
        return np.full(len(oof.model_names), 1 / len(oof.model_names))


class Linear(_Weighted, kind="linear"):
    """Ridge regression on the predictions (Toescher, Jahrer and Bell, "The BigChaos Solution", 2009).

    Under another objective it is a logistic or a median regression.
    `reg=None` cross-validates the penalty. `non_negative` forbids one model to cancel another.
    """

    reg: NonNegativeFloat | None = None
    non_negative: bool = False

    def _fit(self, oof: OutOfFold) -> None:
        centre, n_models = float(oof.predictions[:: len(oof) // 1000 + 1].mean()), len(oof.model_names)
        coefficients = fit_linear(
            lambda rows: oof.predictions[rows] - centre,
            np.full(len(oof), centre),
            oof,
            self.random_state,
            self.reg,
            self.non_negative,
            start=np.append(0, np.full(n_models, 1 / n_models)),
        )
        weights = coefficients[1:]
        self._keep(coefficients[0] + centre * (1 - weights.sum()), weights)


class Greedy(_Averaged, kind="greedy"):
    """The mean of up to `n_steps` models, picked one at a time with repeats (Caruana et al., 2004)."""

    n_steps: PositiveInt = 50

    def _shares(self, oof: OutOfFold) -> Doubles:
        errors_after = (_squared_errors if oof.objective.is_quadratic else _errors)(oof)
        picks = np.zeros(len(oof.model_names))
        best, shares = np.inf, picks
        for step in range(1, self.n_steps + 1):
            errors = errors_after(picks)
            picks[errors.argmin()] += 1
            if errors.min() < best:
                best, shares = errors.min(), picks / step
        return shares


def _squared_errors(oof: OutOfFold) -> Callable[[Doubles], Doubles]:
    """From the picks so far to the error with each model added, by one pass over the rows."""
    targets = oof.targets
    parts = ridge.fold_moments(
        lambda rows: oof.predictions[rows] - targets[rows, None], targets, oof.groups, oof.weights
    )
    gram = parts.sum(axis=0)[1:-1, 1:-1]
    return lambda picks: (picks @ gram @ picks + 2 * gram @ picks + np.diag(gram)) / (picks.sum() + 1) ** 2


def _errors(oof: OutOfFold) -> Callable[[Doubles], Doubles]:
    """The same for any objective. Most steps try only the models that did best when all were last tried."""
    oof, objective = oof.take(slice(None, None, len(oof) // _MOST_GREEDY_ROWS + 1)), oof.objective
    columns = np.ascontiguousarray(objective.inverse_link(oof.predictions).T)
    tried = np.arange(len(columns))

    def errors_after(picks: Doubles) -> Doubles:
        nonlocal tried
        n_picks = int(picks.sum())
        tries_all = n_picks & (n_picks - 1) == 0
        total, errors = picks[picks > 0] @ columns[picks > 0], np.full(len(columns), np.inf)
        for model in range(len(columns)) if tries_all else tried:
            errors[model] = objective.error_of(
                (total + columns[model]) / (n_picks + 1), oof.targets, oof.weights
            )
        if tries_all:
            tried = np.union1d(np.argsort(errors, kind="stable")[:_N_SHORTLISTED], np.flatnonzero(picks))
        return errors

    return errors_after

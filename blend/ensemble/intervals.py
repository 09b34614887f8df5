"""Prediction intervals by split conformal prediction, scaled to what is known of each row."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from base_models.core import Component, Doubles, Longs, serial_blas
from blend.ensemble.scale import Scale
from blend.stackers import ridge
from blend.stackers.out_of_fold import OutOfFold, StackerInputs
from blend.stackers.stacker import CrossValidation

_LEVELS = np.linspace(0, 1, 201)
_ROWS_PER_BIN = 2000


class Intervals(Component):
    """A ridge predicts the size of a row's error. Held-out errors over that size give the quantiles.

    Quantiles are taken apart for light and heavy users, so that coverage holds for each.
    """

    def fit(self, oof: OutOfFold, predictions: Doubles, *, cautious: bool = False) -> Self:
        """Calibrate on `predictions` from a stacker that did not fit these rows.

        `cautious` intervals, for queries unlike the rows, are at least as wide as the targets' own spread.
        """
        sizes = np.abs(oof.targets - predictions)
        self.least_ = cautious * np.quantile(np.abs(oof.targets - oof.targets.mean()), _LEVELS)
        self.centre_, self.floor_ = float(predictions.mean()), float(0.3 * sizes.mean()) or 1.0
        design = self._design(oof, predictions)
        with serial_blas:
            # With few rows to a coefficient, the fit would flatter the errors that it is calibrated on.
            reg = None if len(oof) > 50 * design.shape[1] else 1e6
            self.coefficients_ = ridge.solve_cross_validated(
                ridge.fold_moments(design.__getitem__, sizes, oof.groups, oof.weights), reg
            )
        n_bins = int(np.clip(len(oof) // _ROWS_PER_BIN, 1, 6))
        counts = oof.feature("user_count")
        edges = np.unique(np.quantile(counts, np.arange(1, n_bins) / n_bins, method="lower"))
        self.edges_ = edges[edges < counts.max()]
        ratios, bins = sizes / self._expected_size(design), self._bins(oof)
        self.quantiles_ = np.array(
            [np.quantile(ratios[bins == b], _LEVELS) for b in range(len(self.edges_) + 1)]
        )
        return self

    def half_widths(self, inputs: StackerInputs, predictions: Doubles, level: float) -> Doubles:
        ratios = np.array([np.interp(level, _LEVELS, quantiles) for quantiles in self.quantiles_])
        widths = ratios[self._bins(inputs)] * self._expected_size(self._design(inputs, predictions))
        return np.asarray(np.maximum(widths, np.interp(level, _LEVELS, self.least_)))

    def _design(self, inputs: StackerInputs, predictions: Doubles) -> Doubles:
        centred = predictions - self.centre_
        return np.column_stack([centred, centred**2, inputs.predictions.std(axis=1), inputs.features])

    def _expected_size(self, design: Doubles) -> Doubles:
        return np.maximum(ridge.apply(self.coefficients_, design), self.floor_)

    def _bins(self, inputs: StackerInputs) -> Longs:
        return np.searchsorted(self.edges_, inputs.feature("user_count"))


def calibrate(oof: OutOfFold, validations: Mapping[str, CrossValidation], scale: Scale) -> list[Intervals]:
    """Intervals for each route of a `Routed` stacker, and last for its fallback."""

    def of(found: CrossValidation, cautious: bool) -> Intervals:
        predictions = scale.clip(oof.predicted(found.served))
        return Intervals().fit(oof.take(found.rows), predictions, cautious=cautious)

    return [*(of(found, False) for found in validations.values()), of(validations["main"], True)]

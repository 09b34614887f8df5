"""Prediction intervals by split conformal prediction, scaled to what is known of each row."""

from typing import Self

import numpy as np

from base_models.core.arrays import Doubles, Longs
from base_models.core.component import Component
from base_models.core.threads import serial_blas
from blend.out_of_fold import Evidence, OutOfFold
from blend.stackers import ridge
from blend.stackers.rounds import deal

LEVELS = np.linspace(0, 1, 201)
_ROWS_PER_BIN = 2000


class Intervals(Component):
    """A ridge predicts the size of a row's error. Held-out errors over that size give the quantiles.

    Quantiles are taken apart for light and heavy users, so that coverage holds for each.
    """

    def fit(self, oof: OutOfFold, predictions: Doubles) -> Self:
        """Calibrate on `predictions` from a stacker that did not fit these rows."""
        sizes = np.abs(oof.targets - predictions)
        self.centre_, self.floor_ = float(predictions.mean()), float(0.3 * sizes.mean()) or 1.0
        design = self._design(oof, predictions)
        with serial_blas:
            parts = ridge.moments(lambda rows: design[rows], sizes, deal(oof.users, 5, 0), 5)
            # With few rows to a coefficient, the fit would flatter the errors that it is calibrated on.
            reg = None if len(oof) > 50 * design.shape[1] else 1e6
            self.coefficients_ = ridge.solve_cross_validated(parts, reg)
        n_bins = int(np.clip(len(oof) // _ROWS_PER_BIN, 1, 6))
        counts = oof.feature("user_count")
        edges = np.unique(np.quantile(counts, np.arange(1, n_bins) / n_bins, method="lower"))
        self.edges_ = edges[edges < counts.max()]
        ratios, bins = sizes / self._expected_size(design), self._bins(oof)
        self.quantiles_ = np.array(
            [np.quantile(ratios[bins == b], LEVELS) for b in range(len(self.edges_) + 1)]
        )
        return self

    def half_widths(self, evidence: Evidence, predictions: Doubles, level: float) -> Doubles:
        ratios = np.array([np.interp(level, LEVELS, quantiles) for quantiles in self.quantiles_])
        return ratios[self._bins(evidence)] * self._expected_size(self._design(evidence, predictions))

    def _design(self, evidence: Evidence, predictions: Doubles) -> Doubles:
        centred = predictions - self.centre_
        return np.column_stack([centred, centred**2, evidence.predictions.std(axis=1), evidence.features])

    def _expected_size(self, design: Doubles) -> Doubles:
        return np.maximum(ridge.apply(self.coefficients_, design), self.floor_)

    def _bins(self, evidence: Evidence) -> Longs:
        return np.searchsorted(self.edges_, evidence.feature("user_count"))

"""The base of stackers that learn what a ridge blend leaves over."""

import numpy as np

from base_models.core import Doubles, Floats, Longs, even_blocks, exact_kernel
from base_models.core.simd import RUN
from blend.stackers.linear import Linear
from blend.stackers.out_of_fold import OutOfFold, StackerInputs
from blend.stackers.runs import Runs
from blend.stackers.stacker import Stacker

_MIN_ROWS = 100
_BLOCK = 32 * RUN  # Rows that are rearranged within the processor's cache.


class Corrector(Stacker, kind="_Corrector"):
    """A ridge blend plus a correction. Trees and networks approximate a weighted sum poorly on their own.

    The correction's inputs are the blend, each model's difference from it, and the meta-features, all
    standardised and held within the range seen in fitting. On very few rows there is no correction.
    """

    def _fit(self, oof: OutOfFold) -> None:
        self.linear_ = Linear(random_state=self.random_state).fit(oof)
        blend = self.linear_.predict(oof)
        residuals, curvatures = oof.objective.quadratic(blend, oof.targets)
        self.spread_ = (
            float(np.sqrt(np.cov(residuals, aweights=curvatures, ddof=0))) if len(oof) >= _MIN_ROWS else 0.0
        )
        if not self.spread_:
            return
        self.centre_ = float(blend.mean())
        some = slice(None, None, len(oof) // 10_000 + 1)
        sample = np.hstack([self._of_models(oof.take(some), blend[some]).T, oof.features[some]])
        self.low_, self.high_ = np.quantile(sample, [0.0005, 0.9995], axis=0).astype(np.float32)
        self.varied_ = np.flatnonzero((self.high_ - self.low_ > 1e-5) | (np.arange(sample.shape[1]) == 0))
        sample = np.clip(sample, self.low_, self.high_)[:, self.varied_]
        self.means_, self.deviations_ = sample.mean(axis=0), sample.std(axis=0) + np.float32(1e-6)
        self._fit_correction(self._inputs(oof, blend).rows(), blend, oof)

    def _predict(self, queries: StackerInputs) -> Doubles:
        blend = self.linear_.predict(queries)
        if not self.spread_:
            return blend
        return blend + self.spread_ * self._correction(self._inputs(queries, blend))

    def _input_names(self) -> list[str]:
        names = ["blend", *self.model_names_, *self.feature_names_]
        return [names[column] for column in self.varied_]

    def _of_models(self, queries: StackerInputs, blend: Doubles) -> Floats:
        """A row for the blend, and one for each model's difference from it."""
        rows = np.empty((1 + len(self.model_names_), len(blend)), np.float32)
        rows[0] = (blend - self.centre_) / self.spread_
        for start, stop in even_blocks(len(blend), _BLOCK):
            differences = np.subtract(queries.predictions[start:stop].T, blend[start:stop], order="C")
            rows[1:, start:stop] = differences / self.spread_
        return rows

    def _inputs(self, queries: StackerInputs, blend: Doubles) -> Runs:
        varied, inputs = np.ascontiguousarray(self.varied_), Runs.empty(len(queries), len(self.varied_))
        limits = np.column_stack([self.low_[varied], self.high_[varied], self.means_, self.deviations_])
        models, features = self._of_models(queries, blend), _by_column(queries.features)
        _standardise(models, features, varied, limits, inputs.values)
        return inputs

    def _n_model_inputs(self) -> int:
        """How many of the leading inputs are the blend and the models' differences from it."""
        return int(np.count_nonzero(self.varied_ <= len(self.model_names_)))

    def _fit_correction(self, inputs: Floats, blend: Doubles, oof: OutOfFold) -> None:
        """Learn what to add to `blend`, in units of `spread_`."""
        raise NotImplementedError

    def _correction(self, inputs: Runs) -> Doubles:
        raise NotImplementedError


class Leftover:
    """The loss of some rows as a function of the correction, on the scale of a unit squared error."""

    def __init__(self, oof: OutOfFold, blend: Doubles, spread: float, rows: Longs) -> None:
        self._objective, self._spread = oof.objective, spread
        self._blend, self._targets = blend[rows], oof.targets[rows]
        self.weights = None if oof.weights is None else oof.weights[rows] / oof.weights.mean()
        curvatures = self._objective.quadratic(self._blend, self._targets).curvatures
        self._typical = 1.0 if curvatures is None else float(curvatures.mean())

    def loss(self, corrections: Doubles | float) -> float:
        losses = self._objective.surrogate(self._blend + self._spread * corrections, self._targets)
        return float(np.average(losses, weights=self.weights))

    def pulls(
        self, corrections: Doubles | float, rows: Longs | slice = slice(None)
    ) -> tuple[Doubles, Doubles]:
        """Each row's downhill slope and curvature, without its weight."""
        linked = self._blend[rows] + self._spread * corrections
        residuals, curvatures = self._objective.quadratic(linked, self._targets[rows])
        curvatures = np.ones(len(linked)) if curvatures is None else curvatures / self._typical
        return curvatures * residuals / self._spread, curvatures


def _by_column(matrix: Floats) -> Floats:
    """The transpose in row-major order."""
    if matrix.flags.f_contiguous:
        return np.asarray(matrix.T, np.float32)
    columns = np.empty(matrix.shape[::-1], np.float32)
    for start, stop in even_blocks(len(matrix), _BLOCK):
        columns[:, start:stop] = matrix[start:stop].T
    return columns


@exact_kernel
def _standardise(models: Floats, features: Floats, varied: Longs, limits: Floats, runs: Floats) -> None:
    """`varied` counts the rows of `models`, then of `features`. Each has its low, high, mean and deviation.

    Other rounding could move an input across a tree's threshold.
    """
    for start in range(0, models.shape[1], _BLOCK):
        for k in range(len(varied)):
            values = models[varied[k]] if varied[k] < len(models) else features[varied[k] - len(models)]
            low, high, mean, deviation = limits[k, 0], limits[k, 1], limits[k, 2], limits[k, 3]
            for first in range(start, min(start + _BLOCK, len(values)), RUN):
                target = np.uint64(first // RUN * len(varied) + k)
                for row in range(np.uint64(min(RUN, len(values) - first))):
                    value = values[np.uint64(first) + row]
                    value = value if value > low else low
                    runs[target, row] = ((value if value < high else high) - mean) / deviation

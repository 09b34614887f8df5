"""The base of stackers that learn what a ridge blend leaves over."""

import numpy as np

from base_models.core import Doubles, Floats, Longs, exact_kernel
from blend.stackers.linear import Linear
from blend.stackers.out_of_fold import OutOfFold, StackerInputs
from blend.stackers.stacker import Stacker

_MIN_ROWS = 100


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
        sample = np.hstack([self._of_models(oof.take(some), blend[some]), oof.features[some]])
        self.low_, self.high_ = np.quantile(sample, [0.0005, 0.9995], axis=0).astype(np.float32)
        self.varied_ = np.flatnonzero((self.high_ - self.low_ > 1e-5) | (np.arange(sample.shape[1]) == 0))
        sample = np.clip(sample, self.low_, self.high_)[:, self.varied_]
        self.means_, self.deviations_ = sample.mean(axis=0), sample.std(axis=0) + np.float32(1e-6)
        self._fit_correction(self._inputs(oof, blend), blend, oof)

    def _predict(self, queries: StackerInputs) -> Doubles:
        blend = self.linear_.predict(queries)
        if not self.spread_:
            return blend
        return blend + self.spread_ * self._correction(self._inputs(queries, blend))

    def _input_names(self) -> list[str]:
        names = ["blend", *self.model_names_, *self.feature_names_]
        return [names[column] for column in self.varied_]

    def _of_models(self, queries: StackerInputs, blend: Doubles) -> Floats:
        columns = np.vstack([blend - self.centre_, queries.predictions.T - blend])
        return np.ascontiguousarray((columns / self.spread_).T, np.float32)

    def _inputs(self, queries: StackerInputs, blend: Doubles) -> Floats:
        varied, models = self.varied_, self._of_models(queries, blend)
        limits = np.array([self.low_[varied], self.high_[varied], self.means_, self.deviations_])
        inputs, n_left = np.empty((len(queries), len(varied)), np.float32), self._n_model_inputs()
        _standardise(_columns(models, varied[:n_left]), limits, inputs, 0)
        _standardise(_columns(queries.features, varied[n_left:] - models.shape[1]), limits, inputs, n_left)
        return inputs

    def _n_model_inputs(self) -> int:
        """How many of the leading inputs are the blend and the models' differences from it."""
        return int(np.count_nonzero(self.varied_ <= len(self.model_names_)))

    def _fit_correction(self, inputs: Floats, blend: Doubles, oof: OutOfFold) -> None:
        """Learn what to add to `blend`, in units of `spread_`."""
        raise NotImplementedError

    def _correction(self, inputs: Floats) -> Doubles:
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


def _columns(matrix: Floats, columns: Longs) -> Floats:
    wanted = matrix if len(columns) == matrix.shape[1] else matrix.take(columns, axis=1)
    return np.ascontiguousarray(wanted, np.float32)


@exact_kernel
def _standardise(values: Floats, limits: Floats, inputs: Floats, first: int) -> None:
    """Fill `inputs` from the column `first` on. `limits` has their lows, highs, means and deviations.

    Other rounding could move an input across a tree's threshold.
    """
    for row in range(len(values)):
        for k in range(np.uint64(values.shape[1])):
            value, at = values[row, k], np.uint64(first) + k
            value = value if value > limits[0, at] else limits[0, at]
            value = value if value < limits[1, at] else limits[1, at]
            inputs[row, at] = (value - limits[2, at]) / limits[3, at]

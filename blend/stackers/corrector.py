"""The base of stackers that learn what a ridge blend leaves over."""

import numpy as np

from base_models.core import Doubles, Floats, Longs, kernel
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
        columns = blend[:, None] - self.centre_, queries.predictions - blend[:, None]
        return (np.hstack(columns) / self.spread_).astype(np.float32)

    def _inputs(self, queries: StackerInputs, blend: Doubles) -> Floats:
        varied, features = self.varied_, np.ascontiguousarray(queries.features, np.float32)
        limits = np.array([self.low_[varied], self.high_[varied], self.means_])
        inputs = _centred(np.ascontiguousarray(self._of_models(queries, blend)), features, varied, limits)
        inputs /= self.deviations_  # A kernel rounds quotients otherwise, across a tree's threshold.
        return inputs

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


@kernel
def _centred(left: Floats, right: Floats, columns: Longs, limits: Floats) -> Floats:
    """Some `columns` of two matrices side by side. `limits` has rows of lows, highs and means."""
    inputs, n_left = np.empty((len(left), len(columns)), np.float32), left.shape[1]
    lows, highs, means = limits[0], limits[1], limits[2]
    n_from_left = 0
    for column in columns:
        n_from_left += column < n_left
    for row in range(len(left)):
        own = inputs[row]
        for k in range(n_from_left):
            own[k] = left[row, np.uint64(columns[k])]
        for k in range(np.uint64(n_from_left), np.uint64(len(columns))):
            own[k] = right[row, np.uint64(columns[k] - n_left)]
        for k in range(len(own)):
            value = own[k] if own[k] > lows[k] else lows[k]
            own[k] = (value if value < highs[k] else highs[k]) - means[k]
    return inputs

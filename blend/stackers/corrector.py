"""The base of stackers that learn what a ridge blend leaves over."""

import numpy as np

from base_models.core import Doubles, Floats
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
        residuals = oof.objective.residuals(blend, oof.targets)
        self.spread_ = float(np.std(residuals)) if len(oof) >= _MIN_ROWS else 0.0
        if not self.spread_:
            return
        self.centre_ = float(blend.mean())
        raw = self._raw_inputs(oof, blend)
        sample = raw[:: len(raw) // 20_000 + 1]
        self.low_, self.high_ = np.quantile(sample, [0.0005, 0.9995], axis=0).astype(np.float32)
        self.varied_ = np.flatnonzero((self.high_ - self.low_ > 1e-5) | (np.arange(raw.shape[1]) == 0))
        sample = np.clip(sample, self.low_, self.high_)[:, self.varied_]
        self.means_, self.deviations_ = sample.mean(axis=0), sample.std(axis=0) + np.float32(1e-6)
        self._fit_correction(self._standardised(raw), (residuals / self.spread_).astype(np.float32), oof)

    def _predict(self, queries: StackerInputs) -> Doubles:
        blend = self.linear_.predict(queries)
        if not self.spread_:
            return blend
        return blend + self.spread_ * self._correction(self._standardised(self._raw_inputs(queries, blend)))

    def _input_names(self) -> list[str]:
        names = ["blend", *self.model_names_, *self.feature_names_]
        return [names[column] for column in self.varied_]

    def _raw_inputs(self, queries: StackerInputs, blend: Doubles) -> Floats:
        blend = blend[:, None]
        columns = (blend - self.centre_) / self.spread_, (queries.predictions - blend) / self.spread_
        return np.concatenate([*columns, queries.features], axis=1, dtype=np.float32)

    def _standardised(self, raw: Floats) -> Floats:
        inputs: Floats = np.clip(raw, self.low_, self.high_, out=raw).take(self.varied_, axis=1)
        inputs -= self.means_
        inputs /= self.deviations_
        return inputs

    def _fit_correction(self, inputs: Floats, residuals: Floats, oof: OutOfFold) -> None:
        raise NotImplementedError

    def _correction(self, inputs: Floats) -> Doubles:
        raise NotImplementedError

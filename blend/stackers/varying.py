"""Linear stackers whose weights vary from row to row."""

import numpy as np
from pydantic import PositiveInt

from base_models.core import Doubles, Floats, Longs, kernel, unknown_name
from base_models.core.simd import load_run, store, zero_run
from blend.stackers.corrector import Corrector, Leftover
from blend.stackers.newton import fit_linear
from blend.stackers.out_of_fold import OutOfFold
from blend.stackers.runs import Runs


class Binned(Corrector, kind="binned"):
    """A ridge in each of `n_bins` equally full bins, shrunk to the global one ("The BigChaos Solution").

    `by` names a meta-feature. The default is the support, or the blend itself where there are none.
    """

    n_bins: PositiveInt = 6
    by: str | None = None

    def _fit_correction(self, inputs: Floats, blend: Doubles, oof: OutOfFold) -> None:
        if self.by not in (None, "blend", *self.feature_names_):
            raise unknown_name("meta-feature", str(self.by), self.feature_names_)
        names, by = self._input_names(), self.by or "support"
        self.column_ = names.index(by) if by in names else 0
        self.edges_ = np.unique(np.quantile(inputs[:, self.column_], np.arange(1, self.n_bins) / self.n_bins))
        bins = np.searchsorted(self.edges_, inputs[:, self.column_])
        models = inputs[:, : self._n_model_inputs()]

        def fit_bin(own: Longs) -> Doubles:
            if not len(own):
                return np.zeros(1 + models.shape[1])
            design = models[own].astype(np.float64)
            return fit_linear(design.__getitem__, blend[own], oof.take(own), self.random_state) / self.spread_

        self.coefficients_ = np.array(
            [fit_bin(np.flatnonzero(bins == n)) for n in range(len(self.edges_) + 1)]
        )

    def _correction(self, inputs: Runs) -> Doubles:
        own = self.coefficients_[np.searchsorted(self.edges_, inputs.column(self.column_))]
        models = inputs.rows(slice(self._n_model_inputs()))
        return np.asarray(own[:, 0] + (own[:, 1:] * models).sum(axis=1))


class FeatureWeighted(Corrector, kind="feature_weighted"):
    """Weights that are linear in meta-features (Sill et al., "Feature-Weighted Linear Stacking", 2009).

    Every meta-feature enters as a term of its own, and the `n_features` most related to the models' errors
    also multiply the models. Fewer do where the products would pass 400 columns.
    """

    n_features: PositiveInt = 8

    def _fit_correction(self, inputs: Floats, blend: Doubles, oof: OutOfFold) -> None:
        width = self._n_model_inputs()
        models = inputs[:, :width]
        residuals = Leftover(oof, blend, self.spread_, np.arange(len(oof))).pulls(0)[0].astype(np.float32)
        agreement = (models * residuals[:, None]).T @ inputs
        noise = np.square(models * residuals[:, None]).T @ np.square(inputs) + 1e-9
        strength = (np.square(agreement) / noise).sum(axis=0)
        strength[1:width] = -1  # Of the models' own columns, only the blend may act as a meta-feature.
        n_chosen = min(self.n_features, 400 // width, inputs.shape[1] - width + 1)
        self.chosen_ = np.argsort(-strength, kind="stable")[:n_chosen]
        found = fit_linear(lambda rows: self._design(inputs[rows]), blend, oof, self.random_state)
        self.coefficients_ = found / self.spread_

    def _design(self, inputs: Floats) -> Doubles:
        width = self._n_model_inputs()
        products = inputs[:, self.chosen_, None] * inputs[:, None, :width]
        return np.concatenate(
            [inputs, products.reshape(len(inputs), len(self.chosen_) * width)], axis=1, dtype=np.float64
        )

    def _correction(self, inputs: Runs) -> Doubles:
        linear, products = np.split(self.coefficients_[1:].astype(np.float32), [inputs.n_columns])
        of_models = products.reshape(len(self.chosen_), self._n_model_inputs())
        sums = Runs.empty(inputs.n_rows, 1)
        _sum_bilinear(inputs.values, linear, self.chosen_, of_models, sums.values)
        return sums.column(0) + float(self.coefficients_[0])


@kernel
def _sum_bilinear(runs: Floats, linear: Floats, chosen: Longs, of_models: Floats, sums: Floats) -> None:
    """The same as a product with the design matrix, which is several times larger than the inputs."""
    for run in range(len(sums)):
        first, total = run * len(linear), zero_run()
        for k in range(len(linear)):
            total += linear[k] * load_run(runs, first + k, 0)
        for position in range(len(chosen)):
            weighted = zero_run()
            for model in range(of_models.shape[1]):
                weighted += of_models[position, model] * load_run(runs, first + model, 0)
            total += weighted * load_run(runs, first + chosen[position], 0)
        store(sums, run, 0, total)

"""Linear stackers whose weights vary from row to row."""

import numpy as np
from pydantic import PositiveInt

from base_models.core import Doubles, Floats, Longs, kernel, unknown_name
from blend.stackers.corrector import Corrector, Leftover
from blend.stackers.newton import fit_linear
from blend.stackers.out_of_fold import OutOfFold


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
        bins, models = self._bins(inputs), inputs[:, : self._n_model_inputs()]

        def fit_bin(own: Longs) -> Doubles:
            if not len(own):
                return np.zeros(1 + models.shape[1])
            design = models[own].astype(np.float64)
            return fit_linear(design.__getitem__, blend[own], oof.take(own), self.random_state) / self.spread_

        self.coefficients_ = np.array(
            [fit_bin(np.flatnonzero(bins == n)) for n in range(len(self.edges_) + 1)]
        )

    def _bins(self, inputs: Floats) -> Longs:
        return np.searchsorted(self.edges_, inputs[:, self.column_])

    def _correction(self, inputs: Floats) -> Doubles:
        own = self.coefficients_[self._bins(inputs)]
        correction: Doubles = own[:, 0] + (own[:, 1:] * inputs[:, : self._n_model_inputs()]).sum(axis=1)
        return correction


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

    def _correction(self, inputs: Floats) -> Doubles:
        width, first = self._n_model_inputs(), 1 + inputs.shape[1]
        of_models = self.coefficients_[first:].reshape(len(self.chosen_), width)
        results = np.full(len(inputs), self.coefficients_[0])
        _add_bilinear(inputs, self.coefficients_[1:first], self.chosen_, of_models, results)
        return results


@kernel
def _add_bilinear(
    inputs: Floats, linear: Doubles, chosen: Longs, of_models: Doubles, results: Doubles
) -> None:
    """The same as a product with the design matrix, which is several times larger than the inputs."""
    for row in range(len(inputs)):
        total = 0.0
        for k in range(len(linear)):
            total += linear[k] * inputs[row, k]
        for position in range(len(chosen)):
            weighted = 0.0
            for model in range(of_models.shape[1]):
                weighted += of_models[position, model] * inputs[row, model]
            total += weighted * inputs[row, np.uint64(chosen[position])]
        results[row] += total

"""Linear stackers whose weights vary from row to row."""

import numpy as np
from pydantic import PositiveInt

from base_models.core import Doubles, Floats, Longs, kernel, unknown_name
from blend.stackers.corrector import Corrector, Leftover
from blend.stackers.newton import fit_linear
from blend.stackers.out_of_fold import OutOfFold


class _Varying(Corrector):
    def _n_model_inputs(self) -> int:
        """How many of the leading inputs are the blend and the models' differences from it."""
        return int(np.count_nonzero(self.varied_ <= len(self.model_names_)))


class Binned(_Varying, kind="binned"):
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


class FeatureWeighted(_Varying, kind="feature_weighted"):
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
        return _bilinear(inputs, self.coefficients_[:first], self.chosen_, of_models)


@kernel
def _bilinear(inputs: Floats, linear: Doubles, chosen: Longs, of_models: Doubles) -> Doubles:
    """The same as a product with the design matrix, which is several times larger than the inputs."""
    results, weights = np.empty(len(inputs)), linear[1:]
    for row, own in enumerate(inputs):
        total = linear[0]
        for k in range(len(own)):
            total += weights[k] * own[k]
        for position, feature in enumerate(chosen):
            for model in range(of_models.shape[1]):
                total += of_models[position, model] * own[model] * own[feature]
        results[row] = total
    return results

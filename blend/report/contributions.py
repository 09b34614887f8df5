"""What each model brings, measured with linear blends of the out-of-fold predictions."""

import numpy as np

from base_models.core import Doubles
from blend.report import bands
from blend.stackers import Linear
from blend.stackers.ablation import Ablation
from blend.stackers.out_of_fold import OutOfFold


def losses_if_dropped(oof: OutOfFold) -> dict[str, float]:
    """The rise in a ridge's cross-validated error when it is refitted without each model, largest first."""
    ablation, models = Ablation(oof), set(oof.model_names)
    with_all = ablation.error(models, features=False)
    losses = {name: ablation.error(models - {name}, features=False) - with_all for name in oof.model_names}
    return dict(sorted(losses.items(), key=lambda entry: -entry[1]))


def error_correlations(oof: OutOfFold) -> Doubles:
    """Between each two models. One whose error never varies has 0 with every model."""
    errors = oof.objective.inverse_link(oof.predictions) - oof.targets[:, None]
    covariances = np.atleast_2d(np.cov(errors, rowvar=False, bias=True))
    deviations = np.sqrt(np.diag(covariances))
    correlations: Doubles = covariances / np.maximum(np.outer(deviations, deviations), 1e-300)
    return correlations


def weights_by_support(oof: OutOfFold) -> dict[str, dict[str, float]]:
    """For each band of support, the models' weights in a non-negative ridge fitted on that band alone."""
    weights = {}
    for label, own in bands.by_count(oof, "support").items():
        stacker = Linear(non_negative=True).fit(oof.take(own))
        weights[label] = dict(zip(oof.model_names, stacker.weights_.tolist(), strict=True))
    return weights

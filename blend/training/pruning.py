"""Finding the models that a stacker can do without."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from blend.out_of_fold import OutOfFold
from blend.stackers import ridge
from blend.stackers.rounds import deal

_NEGLIGIBLE = 1e-4  # A rise in mean squared error by this share is 0.005% of RMSE.
_REG = 1e-4


def needed_models(views: Iterable[OutOfFold], droppable: Iterable[str]) -> set[str]:
    """Drop, one by one, models whose predictions and signals add next to nothing to a ridge in any view."""
    views = list(views)
    errors = [error for view in views for error in _errors_with(view)]
    kept = set(views[0].model_names)
    candidates = set(droppable)
    while candidates:
        present = [error(kept) for error in errors]
        rises = {
            name: max(error(kept - {name}) / now - 1 for error, now in zip(errors, present, strict=True))
            for name in sorted(candidates)
        }
        weakest = min(rises, key=rises.__getitem__)
        if rises[weakest] > _NEGLIGIBLE:
            break
        kept.remove(weakest)
        candidates.remove(weakest)
    return kept


def _errors_with(oof: OutOfFold) -> list[Callable[[set[str]], float]]:
    """The cross-validated error of a ridge on a set of models, with the meta-features and without."""
    centre = oof.targets.mean()
    parts = ridge.moments(
        lambda rows: np.hstack([oof.predictions[rows] - centre, oof.features[rows]]),
        oof.targets - centre,
        deal(oof.users, 5, 0),
        5,
    )
    owners = ["", *oof.model_names, *(name.rpartition("/")[0] for name in oof.feature_names), ""]

    is_feature = np.zeros(len(owners), bool)
    is_feature[1 + len(oof.model_names) : -1] = True

    def error(models: set[str], features: bool) -> float:
        wanted = np.array([not owner or owner in models for owner in owners]) & (features | ~is_feature)
        return max(ridge.cross_validated_error(parts[:, wanted][:, :, wanted], _REG), 1e-12)

    return [partial(error, features=True), partial(error, features=False)]

"""Finding the models that a stacker can do without."""

from collections.abc import Callable, Iterable

import numpy as np

from blend.out_of_fold import OutOfFold
from blend.stackers import ridge
from blend.stackers.rounds import deal

_NEGLIGIBLE = 1e-4  # A rise in mean squared error by this share is 0.005% of RMSE.
_REG = 1e-4


def needed_models(views: Iterable[OutOfFold], droppable: Iterable[str]) -> set[str]:
    """Drop, one by one, models whose predictions and signals add next to nothing to a ridge in any view."""
    views = list(views)
    errors = [_error_with(view) for view in views]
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


def _error_with(oof: OutOfFold) -> Callable[[set[str]], float]:
    """The cross-validated error of a ridge on the meta-features and a set of models."""
    centre = oof.targets.mean()
    parts = ridge.moments(
        lambda rows: np.hstack([oof.predictions[rows] - centre, oof.features[rows]]),
        oof.targets - centre,
        deal(oof.users, 5, 0),
        5,
    )
    owners = ["", *oof.model_names, *(name.rpartition("/")[0] for name in oof.feature_names), ""]

    def error(models: set[str]) -> float:
        columns = np.flatnonzero([not owner or owner in models for owner in owners])
        return max(ridge.cross_validated_error(parts[:, columns][:, :, columns], _REG), 1e-12)

    return error

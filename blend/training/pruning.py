"""Finding the models that a stacker can do without."""

from collections.abc import Iterable
from itertools import product

from base_models.core import parallel_map
from blend.stackers import OutOfFold, Single
from blend.stackers.ablation import Ablation
from blend.stackers.routed import NEWCOMER_ROUTES, plan_routes

_NEGLIGIBLE = 5e-5  # As a share of the error.


def prune(oof: OutOfFold, droppable: Iterable[str], fallbacks: list[str]) -> OutOfFold:
    """Drop, one by one, models whose predictions and signals add next to nothing to a ridge on any route."""
    routes = [rows for name, rows in plan_routes(oof).rows.items() if name not in NEWCOMER_ROUTES]
    ridges = list(product(parallel_map(lambda rows: Ablation(oof.take(rows)), routes), [True, False]))
    kept = set(oof.model_names)
    candidates = set(droppable) - {Single(among=fallbacks).fit(oof.take(oof.probe)).chosen_}

    def errors(models: set[str]) -> list[float]:
        return [ablation.error(models, features=features) for ablation, features in ridges]

    while candidates:
        present = errors(kept)
        rise, weakest = min(
            (max(error / now - 1 for error, now in zip(errors(kept - {name}), present, strict=True)), name)
            for name in candidates
        )
        if rise > _NEGLIGIBLE:
            break
        kept.remove(weakest)
        candidates.remove(weakest)
    return oof.only(kept)

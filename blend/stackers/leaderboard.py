"""The errors of every model and stacker, on the same rows that none of them fitted."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import polars as pl

from base_models.core import Doubles
from blend.stackers.out_of_fold import OutOfFold
from blend.stackers.stacker import CrossValidation

_FIRST = {"name": pl.String, "role": pl.String}
_USUAL = dict.fromkeys(["rmse", "mae", "coverage", "seconds"], pl.Float64) | {"used": pl.Boolean}
_ROUTES = "undated", "backdated"


def as_leaderboard(entries: list[dict[str, Any]]) -> pl.DataFrame:
    """The table. Further metrics come first, and a route has a column only if it was measured."""
    others = [name for name in (entries[0] if entries else ()) if name not in _FIRST | _USUAL]
    metrics, routes = (
        {n: pl.Float64 for n in others if n.endswith(_ROUTES) == last} for last in (False, True)
    )
    return pl.DataFrame(entries, pl.Schema(_FIRST | metrics | _USUAL | routes))


def build_leaderboard(
    oof: OutOfFold,
    validations: Mapping[str, CrossValidation],
    used_models: Collection[str],
    clip: Callable[[Doubles], Doubles],
    seconds: Mapping[str, float],
) -> pl.DataFrame:
    """A row per base model, their plain mean and each stacker that the route "main" tried, best first.

    The chosen stacker's row measures what is served, on every route. A blend covers a row if any of its
    models does. `seconds` is each model's time over all of its fits.
    """
    main, objective, metric = validations["main"], oof.objective, oof.objective.kind

    def measure(found: CrossValidation) -> list[dict[str, Any]]:
        judged = oof.take(found.rows)

        def entry(name: str, role: str, values: Doubles, used: bool, **more: Any) -> dict[str, Any]:
            figures = objective.metrics(clip(values), judged.targets, judged.weights)
            return {"name": name, "role": role, **figures, "coverage": any_covers, "used": used} | more

        predictions = objective.inverse_link(judged.predictions)
        any_covers = judged.covered.any(axis=1).mean()
        columns = zip(oof.model_names, predictions.T, judged.covered.mean(axis=0), strict=True)
        entries = [
            entry(name, "model", values, name in used_models, coverage=share, seconds=seconds.get(name))
            for name, values, share in columns
        ]
        if "mean" not in found.candidates:
            entries.append(entry("mean", "mean", predictions.mean(axis=1), False))
        stackers = found.candidates | {main.chosen: found.served}
        return entries + [
            entry(name, "stacker", oof.predicted(own), name == main.chosen) for name, own in stackers.items()
        ]

    entries = measure(main)
    for route in (route for route in _ROUTES if route in validations):
        for entry, other in zip(entries, measure(validations[route]), strict=True):
            entry[f"{metric}_{route}"] = other[metric]
    return as_leaderboard(sorted(entries, key=lambda entry: objective.as_error(entry[metric])))

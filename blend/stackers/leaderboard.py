"""The errors of every model and stacker, on the same rows that none of them fitted."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import polars as pl

from base_models.core import Doubles
from blend.stackers.out_of_fold import OutOfFold
from blend.stackers.stacker import CrossValidation

_FIGURES = dict.fromkeys(["rmse", "mae", "coverage", "seconds"], pl.Float64)
_ROUTES = {"undated": "rmse_undated", "backdated": "rmse_backdated"}


def as_leaderboard(entries: list[dict[str, Any]]) -> pl.DataFrame:
    """The table, best first. A route has a column only if it was measured."""
    routes = {column: pl.Float64 for column in _ROUTES.values() if any(column in each for each in entries)}
    schema = {"name": pl.String, "role": pl.String, **_FIGURES, "used": pl.Boolean, **routes}
    # Not sorted by polars, whose threads would start at every load and so break a later fork.
    return pl.DataFrame(sorted(entries, key=lambda entry: entry["rmse"]), pl.Schema(schema))


def build_leaderboard(
    oof: OutOfFold,
    validations: Mapping[str, CrossValidation],
    used_models: Collection[str],
    clip: Callable[[Doubles], Doubles],
    seconds: Mapping[str, float],
) -> pl.DataFrame:
    """A row per base model, their plain mean and each stacker that the route "main" tried.

    The chosen stacker's row measures what is served, on every route. A blend covers a row if any of its
    models does. `seconds` is each model's time over all of its fits.
    """
    main = validations["main"]

    def measure(found: CrossValidation) -> list[dict[str, Any]]:
        judged = oof.take(found.rows)

        def entry(name: str, role: str, linked: Doubles, used: bool, **more: Any) -> dict[str, Any]:
            predictions = clip(oof.objective.inverse_link(linked))
            figures = oof.objective.metrics(predictions, judged.targets, judged.weights)
            return {"name": name, "role": role, **figures, "coverage": any_covers, "used": used} | more

        any_covers = judged.covered.any(axis=1).mean()
        columns = zip(oof.model_names, judged.predictions.T, judged.covered.mean(axis=0), strict=True)
        entries = [
            entry(name, "model", values, name in used_models, coverage=share, seconds=seconds.get(name))
            for name, values, share in columns
        ]
        if "mean" not in found.candidates:
            entries.append(entry("mean", "mean", judged.predictions.mean(axis=1), False))
        stackers = found.candidates | {main.chosen: found.served}
        return entries + [entry(name, "stacker", own, name == main.chosen) for name, own in stackers.items()]

    entries = measure(main)
    for route in _ROUTES.keys() & validations.keys():
        for entry, other in zip(entries, measure(validations[route]), strict=True):
            entry[_ROUTES[route]] = other["rmse"]
    return as_leaderboard(entries)

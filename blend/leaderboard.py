"""The errors of every model and stacker, on the same rows that none of them fitted."""

from collections.abc import Callable, Collection, Mapping

import polars as pl

from base_models.core.arrays import Doubles
from blend.metrics import mae, rmse
from blend.out_of_fold import OutOfFold
from blend.stackers import Trial

SCHEMA = pl.Schema(
    {
        "name": pl.String,
        "role": pl.String,
        "rmse": pl.Float64,
        "mae": pl.Float64,
        "coverage": pl.Float64,
        "seconds": pl.Float64,
        "used": pl.Boolean,
    }
)


def build_leaderboard(
    oof: OutOfFold,
    trial: Trial,
    used_models: Collection[str],
    seconds: Mapping[str, float] | None = None,
    clip: Callable[[Doubles], Doubles] = lambda predictions: predictions,
) -> pl.DataFrame:
    """A row per base model, their plain mean and each stacker tried, best first.

    A blend covers a row if any of its models does. `seconds` is each model's time over all of its fits.
    """
    judged = oof.take(trial.rows)
    any_covers = float(judged.covered.any(axis=1).mean())

    def entry(name: str, role: str, predictions: Doubles, coverage: float, used: bool) -> tuple[object, ...]:
        errors = clip(predictions) - judged.targets
        cost = (seconds or {}).get(name) if role == "model" else None
        return name, role, rmse(errors), mae(errors), coverage, cost, used

    columns = zip(judged.model_names, judged.predictions.T, judged.covered.mean(axis=0), strict=True)
    entries = [
        entry(name, "model", values, coverage, name in used_models) for name, values, coverage in columns
    ]
    if "mean" not in trial.predictions:
        entries.append(entry("mean", "mean", judged.predictions.mean(axis=1), any_covers, False))
    for name, values in trial.predictions.items():
        entries.append(entry(name, "stacker", values, any_covers, name == trial.chosen))
    return pl.DataFrame(entries, SCHEMA, orient="row").sort("rmse", maintain_order=True)

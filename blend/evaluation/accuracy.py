"""The errors of a blend and of each of its models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from base_models import Pairs
from base_models.core.arrays import Doubles, Mask
from base_models.core.errors import BlendError
from base_models.core.threads import even_blocks, parallel_map
from blend.ensemble import Ensemble
from blend.evaluation.answers import collect_answers, known_pairs
from blend.metrics import mae, rmse
from blend.tables.columns import AUTOMATIC, Columns
from blend.tables.sources import Source

if TYPE_CHECKING:
    from blend.model import Blend, Rank


def evaluate(
    blend: "Blend",
    ratings: Source,
    *,
    top: int | None = None,
    relevant: float | None = None,
    rank: "Rank" = "rating",
    columns: Columns = AUTOMATIC,
    outside: Sequence[Source] = (),
) -> dict[str, Any]:
    """Figures for the `rows` that can test `blend`. Rows `trained_on` or `empty` are only counted."""
    if top is None and (relevant is not None or rank != "rating"):
        raise BlendError("--relevant and --rank describe lists. Give their length with --top.")
    ensemble = blend.fitted.ensemble
    answers, n_empty = collect_answers(blend, ratings, columns, outside)
    fitted_errors = answers.errors[answers.trained_on]
    if answers.trained_on.all():
        raise BlendError(
            f"The blend was trained on all {len(fitted_errors):,} of these ratings, so its RMSE on them, "
            f"{rmse(fitted_errors):.4f}, is no test. Give ratings that it has not seen."
        )
    test = answers.take(~answers.trained_on)
    with blend.working():
        covered = _covered(ensemble, known_pairs(blend, test))
    coverages = dict(zip(ensemble.model_names, covered.mean(axis=0).tolist(), strict=False))
    result = _figures(test.errors, float(covered.any(axis=1).mean())) | {
        "rows": len(test.errors),
        "empty": n_empty,
        "trained_on": len(fitted_errors),
        "trained_on_rmse": rmse(fitted_errors) if len(fitted_errors) else None,
        "models": {
            name: _figures(errors.astype(np.float64), coverages.get(name))
            for name, errors in zip(ensemble.model_names, test.model_errors.T, strict=True)
        },
    }
    if top is not None:
        from blend.evaluation.lists import judge_lists

        result["top"] = judge_lists(blend, test, top, relevant, rank)
    return result


def _figures(errors: Doubles, coverage: float | None) -> dict[str, Any]:
    return {"rmse": rmse(errors), "mae": mae(errors), "coverage": coverage}


def _covered(ensemble: Ensemble, pairs: Pairs) -> Mask:
    """Per row and model: is it predicted without a fallback? Outside predictions do not say."""

    def of_block(block: tuple[int, int]) -> Mask:
        queries = pairs.take(slice(*block))
        return np.array([model.forecast(queries).covered for model in ensemble.models], bool).T

    return np.concatenate(parallel_map(of_block, even_blocks(len(pairs))))

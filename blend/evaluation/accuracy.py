"""The errors of a blend and of each of its models."""

import numpy as np

from base_models.core import BlendError, Doubles
from blend.ensemble import Ensemble
from blend.evaluation.results import Accuracy, Evaluation
from blend.evaluation.scored_ratings import ScoredRatings


def evaluate_ratings(ensemble: Ensemble, scored: ScoredRatings, n_empty: int) -> Evaluation:
    seen, test = scored.take(scored.trained_on), scored.take(~scored.trained_on)

    def metrics(predictions: Doubles, rows: ScoredRatings = test) -> dict[str, float]:
        return ensemble.objective.metrics(predictions, rows.ratings.astype(np.float64), None)

    seen_rmse = metrics(seen.predictions, seen)["rmse"] if len(seen.ratings) else None
    if not len(test.ratings):
        raise BlendError(
            f"The blend was trained on all {len(seen.ratings):,} of these ratings, so its RMSE on them, "
            f"{seen_rmse:.4f}, is no test. Give ratings that it has not seen."
        )
    covered = test.covered[:, : len(ensemble.models)]
    coverages = dict(zip(ensemble.model_names, covered.mean(axis=0).tolist(), strict=False))
    return Evaluation(
        **metrics(test.predictions),
        coverage=float(covered.any(axis=1).mean()),
        rows=len(test.ratings),
        empty=n_empty,
        trained_on=len(seen.ratings),
        trained_on_rmse=seen_rmse,
        models={
            name: Accuracy(**metrics(predictions), coverage=coverages.get(name))
            for name, predictions in zip(ensemble.model_names, test.by_model.T, strict=True)
        },
        top=None,
    )

"""Probe, then retrain: predict held-out rows, fit a stacker on them, and refit the models on everything."""

from collections import Counter
from dataclasses import replace
from typing import Any, cast

import numpy as np

from base_models.core import DAY, BlendError, Model, Ratings, serial_blas
from blend.ensemble import Artifact, Ensemble, MetaFeatures
from blend.ensemble.history import time_span_of
from blend.ensemble.intervals import calibrate
from blend.ensemble.scale import Scale
from blend.outside.joining import OutsideColumns
from blend.stackers import OutOfFold, Routed
from blend.stackers.leaderboard import as_leaderboard, build_leaderboard
from blend.stackers.objective import SquaredError
from blend.training.deadline import Deadline
from blend.training.dispatch import Dispatcher
from blend.training.gathering import gather, objective_of
from blend.training.jobs import Job, fitted_model, seconds_by_model
from blend.training.pruning import prune
from blend.training.recipe import Recipe


def train_ratings(
    artifact: Artifact,
    recipe: Recipe,
    dispatcher: Dispatcher,
    outside: OutsideColumns,
    deadline: Deadline | None,
) -> Artifact:
    """`artifact` with the recipe's models and stacker. Those that would overrun `deadline` are left out."""
    ratings = dispatcher.workload.ratings
    if outside.look_ups and recipe.stacker is None:
        raise BlendError("Outside predictions need a stacker to join a blend.")
    for name in outside.look_ups.keys() & {model.label for model in recipe.models}:
        raise BlendError(f"The outside column {name!r} has the name of one of the blend's models. Rename it.")
    seed, oof, validation, leaderboard = dispatcher.workload.seed, None, None, as_leaderboard([])
    with serial_blas:
        if recipe.stacker is None:
            ensemble, _ = _refit(dispatcher, recipe.models, None, deadline)
        else:
            usable = recipe.stacker.usable(dispatcher.progress.say)
            stacker = Routed(stacker=usable, fallbacks=_fallbacks(recipe, ratings), random_state=seed)
            oof, seconds = _predict_held_out(dispatcher, recipe, outside, deadline)
            recipe = recipe.unfitted(models=[each for each in recipe.models if each.label in oof.model_names])
            needed = prune(oof, [m.label for m in recipe.models], stacker.fallbacks) if recipe.prune else oof
            scale = Scale.of(ratings.values)
            with dispatcher.progress.bar("Stackers"):
                routes = stacker.fit_routes(needed)
                intervals = calibrate(needed, routes, scale)
            kept = [model for model in recipe.models if model.label in needed.model_names]
            del needed
            ensemble, refit_seconds = _refit(dispatcher, kept, recipe.meta_features, deadline)
            ensemble = ensemble.unfitted(
                objective=oof.objective,
                stacker=stacker,
                intervals=intervals,
                outside_names=list(outside.look_ups),
            )
            leaderboard = build_leaderboard(
                oof, routes, ensemble.model_names, scale.clip, seconds + refit_seconds
            )
            validation = routes["main"]._replace(rows=np.cumsum(oof.probe)[routes["main"].rows] - 1)
    record: dict[str, Any] = {
        "leaderboard": leaderboard,
        "oof": oof and oof.take(oof.probe),
        "validation": validation,
    }
    return replace(artifact, ratings=ensemble, recipe=recipe.to_dict(), **record)


def _fallbacks(recipe: Recipe, ratings: Ratings) -> list[str]:
    """The models that know something of a user or an item with no rating."""
    has_attributes = ratings.user_features is not None or ratings.item_features is not None
    return [model.label for model in recipe.models if has_attributes and model.uses_attributes]


def _predict_held_out(
    dispatcher: Dispatcher, recipe: Recipe, outside: OutsideColumns, deadline: Deadline | None
) -> tuple[OutOfFold, Counter[str]]:
    """The out-of-fold rows, and each model's seconds."""
    workload, folds = dispatcher.workload, dispatcher.workload.folds
    outside.check_folds(
        [rows for fold in folds for rows in (fold.held, fold.backdated)], str(recipe.validation)
    )
    n_held = sum(len(fold.held) for fold in folds)
    dispatcher.progress.say(
        f"Validation {recipe.validation}: {n_held:,} ratings held out in {len(folds)} fold(s)."
    )
    if deadline is None:
        results = dispatcher.run(workload.fold_jobs([recipe.meta_features, *recipe.models]), "Folds")
    else:
        results = deadline.run_folds(dispatcher, recipe)
    models = [model for model in recipe.models if Job(model, 0) in results]
    objective = objective_of(recipe.metric, workload.ratings)
    oof = gather(workload, recipe.meta_features, models, results, outside.look_ups, objective)
    outside.audit(oof)
    return oof, seconds_by_model(results)


def _refit(
    dispatcher: Dispatcher, models: list[Model], meta_features: MetaFeatures | None, deadline: Deadline | None
) -> tuple[Ensemble, Counter[str]]:
    """The models fitted on everything, with no stacker yet, and their seconds."""
    wanted = [model for model in [*models, meta_features] if model]
    if deadline:
        results = deadline.run_last_fits(dispatcher, wanted)
    else:
        results = dispatcher.run([Job(model, None) for model in wanted], "Final fit")
    scale, history = dispatcher.workload.fitting_rows(None)
    fitted = {job.model: fitted_model(result, history) for job, result in results.items()}
    first, last = (time_span := time_span_of(history)) or (0, 0)
    ensemble = Ensemble(
        objective=SquaredError(),
        scale=scale,
        history=history,
        models=[fitted[model] for model in models],
        meta_features=cast(MetaFeatures, fitted[meta_features]) if meta_features else None,
        time_span=time_span,
        horizon=max((last - first) // 4, 30 * DAY),
    )
    return ensemble, seconds_by_model(results)

"""Probe, then retrain: predict held-out rows, fit stackers on them, and refit the models on everything."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import polars as pl

from base_models import Model, Ratings
from base_models.core.errors import BlendError
from base_models.core.threads import serial_blas
from blend.blender import Blender, best_model
from blend.ensemble import Ensemble, horizon_of
from blend.leaderboard import SCHEMA, build_leaderboard
from blend.meta_features import MetaFeatures
from blend.out_of_fold import OutOfFold
from blend.progress import Progress
from blend.recipes.recipe import Recipe
from blend.runners import Runner
from blend.runners.local import LocalRunner
from blend.scale import Scale
from blend.seeds import derive_seed
from blend.stackers import Stacker, Trial
from blend.storage.cache import JobCache
from blend.training.budget import fit_seconds, stacking_seconds
from blend.training.dispatch import Dispatcher
from blend.training.jobs import Job, Result, Workload, fitted_model
from blend.training.pruning import needed_models
from blend.training.views import gather_views
from blend.validation import default_scheme, make_folds

if TYPE_CHECKING:
    from blend.outside import Joining


@dataclass(frozen=True)
class Trained:
    ensemble: Ensemble
    recipe: Recipe
    """As it was run: with its validation scheme, and without the models that there was no time for."""
    leaderboard: pl.DataFrame
    oof: OutOfFold | None
    trial: Trial | None


def train(
    ratings: Ratings,
    recipe: Recipe,
    *,
    seed: int,
    runner: Runner,
    cache: JobCache,
    progress: Progress,
    outside: "Joining",
    deadline: float | None = None,
) -> Trained:
    """Train `recipe` on raw ratings. Models that would overrun the monotonic `deadline` are left out."""
    if not recipe.models:
        raise BlendError("A blend needs at least one model.")
    if outside.look_ups and recipe.stacker is None:
        raise BlendError("Outside predictions need a stacker to join a blend.")
    recipe = recipe.named_apart()
    for name in outside.look_ups.keys() & {model.label for model in recipe.models}:
        raise BlendError(f"The outside column {name!r} has the name of one of the blend's models. Rename it.")
    with serial_blas:
        if recipe.stacker is None:
            dispatcher = Dispatcher(Workload(ratings, [], seed), runner, cache, progress)
            ensemble, _ = _refit(dispatcher, recipe.models, None, {}, [])
            return Trained(ensemble, recipe, pl.DataFrame(schema=SCHEMA), None, None)
        scheme = recipe.validation or default_scheme(ratings)
        folds = make_folds(ratings, scheme, recipe.n_folds, recipe.held_out_rows, seed)
        outside.check_folds(folds, scheme, progress)
        n_held = sum(len(fold.held) for fold in folds)
        progress.say(f"Validation {scheme}: {n_held:,} ratings held out in {len(folds)} fold(s).")
        dispatcher = Dispatcher(Workload(ratings, folds, seed), runner, cache, progress)
        return _stack(dispatcher, recipe.unfitted(validation=scheme), recipe.stacker, outside, deadline)


def _stack(
    dispatcher: Dispatcher, recipe: Recipe, stacker: Stacker, outside: "Joining", deadline: float | None
) -> Trained:
    workload = dispatcher.workload
    if deadline is None:
        results = dispatcher.run(workload.fold_jobs([recipe.meta_features, *recipe.models]), "Folds")
    else:
        results = _run_folds_until(deadline, dispatcher, recipe)
    models = [model for model in recipe.models if Job(model, 0) in results]
    views = gather_views(
        workload, recipe.meta_features, models, results, outside.look_ups, recipe.validation == "future"
    )
    seconds = _seconds_by_model(results)
    del results
    outside.audit(views["main"], dispatcher.progress)

    oof, scale = views["main"], Scale.of(workload.ratings.values)
    seeded = stacker.unfitted(random_state=derive_seed(workload.seed, stacker.random_state))
    informed = _informed_models(models, workload.ratings)
    blenders = {kind: Blender(stacker=seeded, fallback=best_model(views[kind], informed)) for kind in views}
    needed = set(oof.model_names)
    if recipe.prune:
        droppable = {model.label for model in models} - {blender.fallback for blender in blenders.values()}
        needed = needed_models(views.values(), droppable)

    def fit_blender(views: dict[str, OutOfFold], kind: str) -> Trial:
        return blenders[kind].fit(views[kind].only(needed), scale)

    with dispatcher.progress.bar("Stackers"):
        trial = dict(zip(views, LocalRunner().map(fit_blender, views, views), strict=True))["main"]
    del views

    kept = [model for model in models if model.label in needed]
    ensemble, refit_seconds = _refit(dispatcher, kept, recipe.meta_features, blenders, list(outside.look_ups))
    seconds.update(refit_seconds)
    leaderboard = build_leaderboard(oof, trial, needed, seconds, scale.clip)
    return Trained(ensemble, recipe.unfitted(models=models), leaderboard, oof, trial)


def _informed_models(models: list[Model], ratings: Ratings) -> list[str]:
    """The models that know something of a user or item with no rating."""
    has_attributes = ratings.user_features is not None or ratings.item_features is not None
    return [model.label for model in models if has_attributes and model.uses_attributes]


def _run_folds_until(deadline: float, dispatcher: Dispatcher, recipe: Recipe) -> dict[Job, Result]:
    """Take the models in turn, correcting the estimates of their cost by the pace so far."""
    ratings, n_folds = dispatcher.workload.ratings, len(dispatcher.workload.folds)
    results = dispatcher.run(dispatcher.workload.fold_jobs([recipe.meta_features]), "Features")
    started, estimated = time.monotonic(), 0.0  # Estimates are of one fit of each model taken so far.
    for model in recipe.models:
        pace = (time.monotonic() - started + 1) / (estimated * n_folds + 1)
        own = fit_seconds(model, ratings)
        to_come = pace * (own * (n_folds + 1) + estimated) + stacking_seconds(recipe, ratings)
        if estimated and time.monotonic() + to_come > deadline:
            dispatcher.progress.say(f"Leaving out {model.label}, for which there is no time.")
            continue
        results |= dispatcher.run(dispatcher.workload.fold_jobs([model]), model.label)
        estimated += own
    return results


def _refit(
    dispatcher: Dispatcher,
    models: list[Model],
    meta_features: MetaFeatures | None,
    blenders: Mapping[str, Blender],
    outside_names: list[str],
) -> tuple[Ensemble, Counter[str]]:
    results = dispatcher.run([Job(model, None) for model in [*models, meta_features] if model], "Final fit")
    scale, history = dispatcher.workload.fitting_rows(None)
    fitted = {job.model: fitted_model(result, history) for job, result in results.items()}
    ensemble = Ensemble(
        scale=scale,
        history=history,
        models=[fitted[model] for model in models],
        meta_features=cast(MetaFeatures, fitted[meta_features]) if meta_features else None,
        blenders=dict(blenders),
        outside_names=outside_names,
        time_span=dispatcher.workload.ratings.time_span,
        horizon=horizon_of(dispatcher.workload.ratings),
    )
    return ensemble, _seconds_by_model(results)


def _seconds_by_model(results: Mapping[Job, Result]) -> Counter[str]:
    seconds: Counter[str] = Counter()
    for job, result in results.items():
        seconds[job.model.label] += result["seconds"]
    return seconds

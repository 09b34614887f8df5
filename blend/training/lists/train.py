"""Fit rankers on folds, fit stackers on their candidates, and refit what the best of them needs."""

from collections import Counter

import numpy as np

from base_models.core import BlendError, Events, Ranker, derive_seed, serial_blas
from blend.ensemble import ListEnsemble, ListValidation
from blend.ensemble.candidates import common_attributes
from blend.progress import Progress
from blend.runners import Runner
from blend.storage.cache import JobCache
from blend.training.dispatch import Dispatcher
from blend.training.jobs import Job, Workload, fitted_ranker, seconds_by_model
from blend.training.lists.held_out import N_PARTS, FittedFold, draw_candidates
from blend.training.lists.judging import fit_stacker, judge, split_users
from blend.training.lists.presets import default_rankers
from blend.training.lists.queries import make_queries
from blend.training.recipe import Recipe


def train_lists(
    events: Events, recipe: Recipe, seed: int, runner: Runner, cache: JobCache, progress: Progress
) -> tuple[ListEnsemble, ListValidation]:
    """The best of the recipe's rankers and list stackers, fitted on all `events`, and how each did.

    Raises:
        BlendError: There are too few events, or the validation scheme or every ranker needs dates.
    """
    recipe = recipe.unfitted(rankers=recipe.rankers or default_rankers(events)).named_apart()
    rankers = _usable_rankers(recipe, events, progress)
    stackers = [
        stacker.unfitted(random_state=derive_seed(seed, stacker.label, stacker.random_state))
        for stacker in recipe.list_stackers
        if stacker.usable(progress.say)
    ]
    folds, queries = make_queries(events, recipe, seed)
    progress.say(f"Validation: {sum(map(len, queries)):,} lists to find in {len(folds)} fold(s).")
    dispatcher = Dispatcher(Workload(events, folds, seed), runner, cache, progress)
    parts = np.random.default_rng([seed, 3]).integers(N_PARTS, size=events.n_users)
    attributes = common_attributes(events)
    with serial_blas:
        by_fold, seconds = _fit(dispatcher, rankers, list(range(len(folds))), "Rankers")
        with progress.bar("Candidates"):
            fitted = list(map(FittedFold, range(len(folds)), by_fold, queries))
            held, shares = draw_candidates(fitted, parts, attributes)
        del by_fold, fitted
        with progress.bar("Stackers"):
            splits = split_users(held, parts[held.users], by_period=recipe.validation == "future")
            validation = judge(held, splits, rankers, stackers, events.item_counts)
            winner = next((stacker for stacker in stackers if stacker.label == validation.served), None)
            stacker, stacker_seconds = fit_stacker(winner, held, held.useful) if winner else (None, 0.0)
        del held
        used = {entry["name"] for entry in validation.entries if entry["used"]}
        (final,), final_seconds = _fit(
            dispatcher, [r for r in rankers if r.label in used], [None], "Final fit"
        )
    seconds += final_seconds + Counter({validation.served: stacker_seconds})
    for entry in validation.entries:
        entry["seconds"] += seconds[entry["name"]]
    if stacker is None:
        return ListEnsemble(events=events, rankers=final), validation
    ensemble = ListEnsemble(
        events=events, rankers=final, stacker=stacker, shares=shares.tolist(), attributes=attributes
    )
    return ensemble, validation


def _usable_rankers(recipe: Recipe, events: Events, progress: Progress) -> list[Ranker]:
    usable = [ranker for ranker in recipe.rankers if not ranker.needs_order or events.is_ordered]
    if left_out := ", ".join(ranker.label for ranker in recipe.rankers if ranker not in usable):
        if not usable:
            raise BlendError(f"{left_out}: these events have no order in time. Add another ranker.")
        progress.say(f"Leaving out {left_out}, since the events have no order in time.")
    if not any(ranker.stacked for ranker in usable):
        raise BlendError("Every ranker has stacked=False. The stack needs at least one.")
    return usable


def _fit(
    dispatcher: Dispatcher, rankers: list[Ranker], folds: list[int] | list[None], title: str
) -> tuple[list[list[Ranker]], Counter[str]]:
    """The rankers as fitted on each of `folds`, and each one's seconds."""
    results = dispatcher.run([Job(ranker, fold) for ranker in rankers for fold in folds], title)
    fitted = [
        [
            fitted_ranker(results[Job(ranker, fold)], dispatcher.workload.fitting_events(fold))
            for ranker in rankers
        ]
        for fold in folds
    ]
    return fitted, seconds_by_model(results)

"""Fit rankers on folds, fit stackers on their candidates, and refit what the best of them needs."""

from collections import Counter

import numpy as np

from base_models.core import BlendError, Doubles, Events, Longs, Ranker, derive_seed, serial_blas
from blend.ensemble import ListEnsemble, ListValidation
from blend.ensemble.candidates import common_attributes
from blend.progress import Progress
from blend.runners import Runner
from blend.storage.cache import JobCache
from blend.training.dispatch import Dispatcher
from blend.training.jobs import Job, Workload, fitted_ranker, seconds_by_model
from blend.training.lists.held_out import FittedFold, HeldOut, join
from blend.training.lists.judging import N_PARTS, fit_stacker, judge, split_users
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
            held, shares = _draw(fitted, parts, attributes)
        del by_fold, fitted
        with progress.bar("Stackers"):
            splits = split_users(held, parts[held.users], forward=recipe.validation == "future")
            validation = judge(held, splits, rankers, stackers, events.item_counts)
            winner = next((stacker for stacker in stackers if stacker.label == validation.served), None)
            stacker, stacker_seconds = fit_stacker(winner, held, held.useful) if winner else (None, 0.0)
        del held
        needed = [ranker for ranker in rankers if stacker or ranker.label == validation.served]
        (final,), final_seconds = _fit(dispatcher, needed, [None], "Final fit")
    for entry in validation.entries:
        entry["seconds"] += (seconds + final_seconds + Counter({validation.served: stacker_seconds}))[
            entry["name"]
        ]
    stack = {"stacker": stacker, "shares": shares.tolist(), "attributes": attributes} if stacker else {}
    return ListEnsemble(events=events, rankers=final).unfitted(**stack), validation


def _usable_rankers(recipe: Recipe, events: Events, progress: Progress) -> list[Ranker]:
    usable = [ranker for ranker in recipe.rankers if not ranker.needs_order or events.is_ordered]
    if left_out := ", ".join(ranker.label for ranker in recipe.rankers if ranker not in usable):
        if not usable:
            raise BlendError(f"{left_out}: these events have no order in time. Add another ranker.")
        progress.say(f"Leaving out {left_out}, since the events have no order in time.")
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


def _draw(folds: list[FittedFold], parts: Longs, attributes: list[Longs]) -> tuple[HeldOut, Doubles]:
    """Every query's candidates, and the rankers' shares for serving.

    A part's shares are measured on the next part, so that no event has a say in its own candidates.
    """
    blocks, all_shares = [], []
    for part in range(N_PARTS):
        all_shares.append(folds[0].shares(parts[folds[0].queries.users] == (part + 1) % N_PARTS))
        for fold in folds:
            blocks += fold.ask(parts[fold.queries.users] == part, all_shares[-1], attributes)
    return join(blocks, len(folds[0].rankers)), np.mean(all_shares, axis=0)

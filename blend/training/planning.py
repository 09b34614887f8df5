"""From what the caller asked for, and the table that they gave, to the recipe that is run."""

import time
from typing import Any, get_args

from base_models.core import BlendError, kinds_of, named, unknown_name
from blend.stackers import ListStacker, as_stacker
from blend.stackers.binary import LogLoss, require_two_classes
from blend.stackers.metrics import OBJECTIVES, require_metric
from blend.tables import RatingTable
from blend.training.budget import total_memory, training_memory, training_seconds
from blend.training.choosing import best_within, find_recipe, is_cut_short
from blend.training.dataset import read_queries
from blend.training.deadline import Deadline
from blend.training.folds import default_scheme, scheme_like
from blend.training.lists import default_rankers, list_memory, list_seconds
from blend.training.presets import PRESETS
from blend.training.recipe import Recipe
from blend.training.request import Request, Task


def check_request(request: Request) -> None:
    """Refuse a slip before the data is read."""
    find_recipe(request.recipe)
    require_metric(request.metric)
    Recipe(
        models=list(request.models or []), rankers=list(request.rankers or []), validation=request.validation
    )
    if request.task not in (None, *get_args(Task)):
        raise unknown_name("task", str(request.task), get_args(Task))
    for what, given, other in ("model", request.models, "lists"), ("ranker", request.rankers, "ratings"):
        if given is not None and not given:
            raise BlendError(f"A blend needs at least one {what}.")
        if given and request.task == other:
            raise BlendError(f"The task {other!r} uses no {what}s. Leave them out, or make the task 'both'.")
    if request.task == "ratings" and _names_list_stacker(request):
        raise BlendError("The task 'ratings' uses no list stacker. Name another, or make the task 'both'.")
    _stacker_changes(request, asked_task(request) or "ratings")
    if request.like is not None and request.validation is not None:
        raise BlendError("Give either a validation scheme or pairs for it to be like, not both.")
    if request.time_limit is not None and not request.time_limit > 0:
        raise BlendError(f"The time limit is {request.time_limit}. Give a positive number of seconds.")


def asked_task(request: Request) -> Task | None:
    """The task, unless it is left to the table."""
    if request.task or not (request.rankers or _names_list_stacker(request)):
        return request.task or ("ratings" if request.models else None)
    return "both" if request.models else "lists"


def plan(request: Request, table: RatingTable, deadline: float | None = None) -> Recipe:
    """The recipe to run. It has models only if ratings are to be predicted, and rankers only for lists."""
    task = asked_task(request) or ("ratings" if len(table.ratings) else "lists")
    if task != "lists" and not len(table.ratings):
        raise BlendError("The table has no ratings that vary. Name them with --rating, or use --task lists.")
    chosen, rows = find_recipe(request.recipe), table.rows if task == "lists" else table.ratings
    recipe = chosen(rows)
    changes: dict[str, Any] = _stacker_changes(request, task) | {"rankers": []}
    if table.events and task != "ratings":
        rankers = request.rankers or recipe.rankers or default_rankers(table.events, str(request.recipe))
        share = None if deadline is None else (deadline - time.monotonic()) / (1 + (task == "both"))
        if share and not (request.rankers or recipe.rankers):
            slow = list_seconds(recipe.unfitted(rankers=rankers), table.events) > share
            rankers = default_rankers(table.events, "fast") if slow else rankers
        changes["rankers"] = rankers
    if task == "lists":
        changes["models"] = []
    elif request.models is not None:
        changes |= {"models": request.models, "prune": False}
    elif deadline is not None:
        for_lists = (
            list_seconds(recipe.unfitted(**changes), table.events) if table.events and task == "both" else 0
        )
        recipe = best_within(
            deadline - time.monotonic() - for_lists, rows, chosen if request.recipe else None
        )
    changes["validation"] = request.validation or recipe.validation or default_scheme(rows)
    if request.like is not None:
        changes["validation"] = scheme_like(rows, read_queries(request.like, table))
    recipe = recipe.unfitted(metric=request.metric or recipe.metric, **changes)
    _check_metric(recipe, table)
    return recipe.named_apart()


def deadline_of(request: Request, recipe: Recipe, table: RatingTable, at: float | None) -> Deadline | None:
    """For training the ratings of the `plan` that was made to end `at` that time."""
    if at is None:
        return None
    ceiling = find_recipe(request.recipe) if request.recipe else None
    return Deadline(at, fills=request.models is None and is_cut_short(recipe, table.ratings, ceiling))


def preset_of(request: Request) -> str | None:
    """The built-in recipe, if the request takes one as it is."""
    changed = request.models or request.rankers or request.time_limit or request.stacker != "recipe"
    return next((name for name in PRESETS if name == (request.recipe or "default") and not changed), None)


def estimate(recipe: Recipe, table: RatingTable) -> tuple[float, float, float]:
    """Rough seconds, peak bytes beyond the table, and peak bytes of the whole process."""
    seconds = memory = 0.0
    if recipe.models:
        seconds, memory = training_seconds(recipe, table.ratings), training_memory(recipe, table.ratings)
    if recipe.rankers and table.events:
        seconds, memory = (
            seconds + list_seconds(recipe, table.events),
            max(memory, list_memory(recipe, table.events)),
        )
    return seconds, memory, total_memory(len(table.ratings) + len(table.events or ()), memory)


def _check_metric(recipe: Recipe, table: RatingTable) -> None:
    if recipe.metric not in (None, "rmse") and not (recipe.models and recipe.stacker):
        raise BlendError(f"--metric {recipe.metric} is for a stacker of ratings, and this blend has none.")
    if recipe.metric and issubclass(OBJECTIVES[recipe.metric], LogLoss):
        require_two_classes(table.ratings.values, recipe.metric)


def _names_list_stacker(request: Request) -> bool:
    stacker = request.stacker
    return stacker in kinds_of(ListStacker) if isinstance(stacker, str) else isinstance(stacker, ListStacker)


def _stacker_changes(request: Request, task: Task) -> dict[str, Any]:
    stacker = request.stacker
    if stacker == "recipe":
        return {}
    if isinstance(stacker, ListStacker):
        return {"list_stackers": [stacker]}
    if task == "lists" or _names_list_stacker(request):
        return {"list_stackers": [] if stacker is None else [named(str(stacker), ListStacker)()]}
    return {"stacker": None if stacker is None else as_stacker(stacker)}

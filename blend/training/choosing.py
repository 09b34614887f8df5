"""From a name or a file to a recipe that suits the data and the time allowed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from base_models.core import BlendError, Ratings, unknown_name
from blend.storage.atomic import PathLike
from blend.training.budget import training_seconds
from blend.training.presets import LADDER, PRESETS
from blend.training.recipe import Recipe, read_recipe


def find_recipe(name: Recipe | Mapping[str, Any] | PathLike | None) -> Callable[[Ratings], Recipe]:
    """A preset, or a fixed recipe. It is looked up before any data is read, so that a slip costs no time."""
    if name is None or (isinstance(name, str) and name in PRESETS):
        return PRESETS[name or "default"]
    if isinstance(name, str) and not Path(name).suffix and not Path(name).exists():
        raise unknown_name("recipe", name, PRESETS)
    if isinstance(name, Mapping):
        name = Recipe.from_dict(name)
    recipe = name if isinstance(name, Recipe) else read_recipe(name)
    return lambda ratings: (
        recipe if recipe.models else recipe.unfitted(models=PRESETS["default"](ratings).models)
    )


def best_within(seconds: float, ratings: Ratings, ceiling: Callable[[Ratings], Recipe] | None) -> Recipe:
    """The most accurate built-in recipe, up to `ceiling`, that should train in `seconds`.

    A recipe that is not built in is returned as it is; training then drops the models that do not fit.
    """
    if ceiling is not None and ceiling not in LADDER:
        return ceiling(ratings)
    rungs = [rung(ratings) for rung in LADDER[: LADDER.index(ceiling) + 1 if ceiling else None]]
    fitting = [recipe for recipe in rungs if training_seconds(recipe, ratings) <= seconds]
    if not fitting and (least := training_seconds(rungs[0], ratings)) > 2 * max(seconds, 1):
        raise BlendError(f"The quickest blend of these ratings takes about {least:.0f} s. Allow more time.")
    return fitting[-1] if fitting else rungs[0]


def is_cut_short(recipe: Recipe, ratings: Ratings, ceiling: Callable[[Ratings], Recipe] | None) -> bool:
    """Whether `best_within` chose `recipe` in place of a more accurate one."""
    most_accurate = (ceiling or LADDER[-1])(ratings).named_apart()
    return bool(recipe.to_dict()["models"] != most_accurate.to_dict()["models"])

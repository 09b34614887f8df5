"""The built-in recipes, from the quickest to the most accurate."""

from collections.abc import Callable

from base_models import Baseline, BayesianMF, BiasedMF, ItemKNN, Ratings
from blend.recipes.recipe import Recipe
from blend.stackers import GBDT, Auto, FeatureWeighted, Linear, Neural


def fast(ratings: Ratings) -> Recipe:
    models = [BiasedMF(), Baseline()]
    return Recipe(
        models=models, stacker=Auto(stackers=[Linear(), FeatureWeighted()]), held_out_rows=100_000, prune=True
    )


def default(ratings: Ratings) -> Recipe:
    models = [BayesianMF(), ItemKNN(), BiasedMF(), Baseline()]
    return Recipe(
        models=models, stacker=Auto(stackers=[Linear(), FeatureWeighted(), GBDT(), Neural()]), prune=True
    )


PRESETS: dict[str, Callable[[Ratings], Recipe]] = {"fast": fast, "default": default, "best": default}
LADDER = [fast, default]

"""What a recipe will cost in seconds and bytes, before it runs."""

from base_models.core import Model, Ratings, count_folds, thread_count
from blend.training.recipe import Recipe

_LIBRARY_BYTES = 4e8
_RATING_BYTES = 20
_GROUPING_BYTES = 12
_HELD_OUT_ROW_BYTES = 3000  # Each route's columns, and the stackers' copies of them.


def n_folds_run(recipe: Recipe, ratings: Ratings) -> int:
    return count_folds(len(ratings), recipe.n_folds, recipe.held_out_rows) if recipe.stacker else 0


def n_held_out(recipe: Recipe, ratings: Ratings) -> int:
    return n_folds_run(recipe, ratings) * min(len(ratings) // recipe.n_folds + 1, recipe.held_out_rows)


def fit_seconds(model: Model, ratings: Ratings) -> float:
    """One fit's wall time. Threads never scale perfectly."""
    return model.cost(ratings).seconds / float(thread_count() ** 0.85)


def stacking_seconds(recipe: Recipe, ratings: Ratings) -> float:
    if recipe.stacker is None:
        return 0.0
    n_routes = 2 if ratings.time_span else 1
    return n_routes * recipe.stacker.validation_seconds(n_held_out(recipe, ratings)) / min(thread_count(), 2)


def training_seconds(recipe: Recipe, ratings: Ratings) -> float:
    models = [*recipe.models, recipe.meta_features]
    fold = sum(fit_seconds(model.abridged(recipe.fold_effort, ratings), ratings) for model in models)
    last = sum(fit_seconds(model, ratings) for model in models)
    return fold * n_folds_run(recipe, ratings) + last + stacking_seconds(recipe, ratings)


def training_memory(recipe: Recipe, ratings: Ratings) -> float:
    """Peak bytes beyond the `Ratings` themselves."""
    copies = max(n_folds_run(recipe, ratings) * (_RATING_BYTES + _GROUPING_BYTES), 4 + _GROUPING_BYTES)
    largest_job = max((model.cost(ratings).memory for model in recipe.models), default=0)
    return copies * len(ratings) + largest_job + _HELD_OUT_ROW_BYTES * n_held_out(recipe, ratings)


def total_memory(n_rows: int, training: float) -> float:
    """Peak bytes of the whole process."""
    return _LIBRARY_BYTES + _RATING_BYTES * n_rows + training

"""`tune`: a search for better settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from blend.api.model import Blend
from blend.tables import Source, read_ratings
from blend.tables.columns import AUTOMATIC, Columns
from blend.training.planning import plan
from blend.training.tuning import Space, Tuned, grid_search, optuna_search, tune_recipe

_MAX_FOLDS = 3


def tune(
    X: Source,
    blend: Blend | None = None,
    *,
    space: Mapping[str, Space] | None = None,
    search: Literal["grid", "optuna"] = "grid",
    n_trials: int = 12,
    columns: Columns = AUTOMATIC,
) -> Tuned:
    """Tune the models of `blend` on the ratings `X`, in turn. A model changes only for a clear gain.

    Args:
        space: Values by model name and setting. By default, a small grid for each built-in model.
        search: "grid" tries every combination, and "optuna" anything between the lowest and highest numbers.
        n_trials: Optuna's trials for each model.
        columns: How `X` is read.

    Returns:
        The tuned `recipe`, and the table of `trials`.

    Raises:
        BlendError: If the table cannot be read, or `space` has an unknown name or an invalid value.
    """
    blend = blend or Blend()
    searcher = optuna_search(n_trials, blend.random_state) if search == "optuna" else grid_search
    table = read_ratings(X, columns)
    recipe = plan(replace(blend, task="ratings", rankers=None), table)
    folds = recipe.folds(table.ratings, blend.random_state)[:_MAX_FOLDS]
    with blend._running() as runner:
        return tune_recipe(blend._dispatcher(table, folds, runner), recipe, space, searcher)

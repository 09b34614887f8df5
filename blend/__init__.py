"""Predict ratings with a stacked blend of collaborative filtering models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from base_models.core.errors import BlendError as BlendError
    from blend.evaluation import compare as compare
    from blend.model import Blend as Blend
    from blend.model import load as load
    from blend.outside import export_folds as export_folds
    from blend.outside import stack as stack
    from blend.recipes.recipe import Recipe as Recipe
    from blend.synthetic import generate_ratings as generate_ratings
    from blend.tables import Columns as Columns
    from blend.tuning import tune as tune

# Imported on first use, so that `blend --help` loads no numerical library.
_HOMES = {
    "Blend": "blend.model",
    "BlendError": "base_models.core.errors",
    "Columns": "blend.tables",
    "Recipe": "blend.recipes.recipe",
    "generate_ratings": "blend.synthetic",
    "compare": "blend.evaluation",
    "tune": "blend.tuning",
    "export_folds": "blend.outside",
    "load": "blend.model",
    "stack": "blend.outside",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'blend' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

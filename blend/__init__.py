"""Predict ratings and make top-N lists with a stacked blend of collaborative filtering models."""

from typing import TYPE_CHECKING

from blend.lazy import on_first_use

if TYPE_CHECKING:
    from base_models.core.errors import BlendError as BlendError
    from blend.api.comparing import compare as compare
    from blend.api.folds import export_folds as export_folds
    from blend.api.model import Blend as Blend
    from blend.api.model import load as load
    from blend.api.nightly import nightly as nightly
    from blend.api.synthetic import generate_ratings as generate_ratings
    from blend.api.tuning import tune as tune
    from blend.outside import stack as stack
    from blend.tables import Columns as Columns
    from blend.training.recipe import Recipe as Recipe

# Imported on first use, so that `blend --help` loads no numerical library.
_HOMES = {
    "Blend": "blend.api.model",
    "BlendError": "base_models.core.errors",
    "Columns": "blend.tables",
    "Recipe": "blend.training.recipe",
    "generate_ratings": "blend.api.synthetic",
    "compare": "blend.api.comparing",
    "tune": "blend.api.tuning",
    "export_folds": "blend.api.folds",
    "nightly": "blend.api.nightly",
    "load": "blend.api.model",
    "stack": "blend.outside",
}
__all__ = list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__

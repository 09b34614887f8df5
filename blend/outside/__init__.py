"""Other people's work in a blend: their prediction files, and their models."""

from typing import TYPE_CHECKING

from blend.lazy import on_first_use
from blend.outside.sklearn_model import SklearnModel
from blend.outside.surprise_model import SurpriseModel

if TYPE_CHECKING:
    from blend.outside.saved import Stack
    from blend.outside.stacking import stack

__all__ = ["SklearnModel", "Stack", "SurpriseModel", "stack"]
__getattr__ = on_first_use(__name__, {"Stack": "blend.outside.saved", "stack": "blend.outside.stacking"})

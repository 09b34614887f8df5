"""Other people's work in a blend: their prediction files, and their models."""

from blend.outside.saved import Stack
from blend.outside.sklearn_model import SklearnModel
from blend.outside.stacking import stack
from blend.outside.surprise_model import SurpriseModel

__all__ = ["SklearnModel", "Stack", "SurpriseModel", "stack"]

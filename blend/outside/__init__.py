"""Other people's work in a blend: their prediction files, and their models."""

from blend.outside.folds import export_folds
from blend.outside.joining import Joining, read_outside
from blend.outside.saved import Stack
from blend.outside.sklearn_model import SklearnModel
from blend.outside.stacking import stack
from blend.outside.surprise_model import SurpriseModel

__all__ = ["Joining", "SklearnModel", "Stack", "SurpriseModel", "export_folds", "read_outside", "stack"]

"""Base predictors of ratings, on integer codes and arrays."""

from base_models.baseline import Baseline
from base_models.model import Cost, Forecast, Model
from base_models.ratings import NO_TIME, UNKNOWN, Pairs, Ratings

__all__ = [
    "NO_TIME",
    "UNKNOWN",
    "Baseline",
    "Cost",
    "Forecast",
    "Model",
    "Pairs",
    "Ratings",
]

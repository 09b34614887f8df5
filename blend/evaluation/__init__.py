"""Measuring blends on ratings that they were not trained on."""

from blend.evaluation.accuracy import evaluate
from blend.evaluation.comparison import compare

__all__ = ["compare", "evaluate"]

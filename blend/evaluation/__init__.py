"""Measuring blends on ratings that they were not trained on."""

from blend.evaluation.results import Comparison, Evaluation

__all__ = ["Comparison", "Evaluation"]

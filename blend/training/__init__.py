"""Training a recipe on coded ratings."""

from blend.training.train import Trained, train

__all__ = ["Trained", "train"]

"""Training a blend of lists: rankers, their candidates, and a stacker that orders them."""

from blend.training.lists.budget import list_memory, list_seconds
from blend.training.lists.presets import default_rankers
from blend.training.lists.train import train_lists

__all__ = ["default_rankers", "list_memory", "list_seconds", "train_lists"]

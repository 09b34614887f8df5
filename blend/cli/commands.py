"""The application with all of its commands, which register as they are imported."""

from blend.cli import evaluating, serving, stacking, training, tuning
from blend.cli.app import app

__all__ = ["app", "evaluating", "serving", "stacking", "training", "tuning"]

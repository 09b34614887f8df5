"""What was trained: the models, their stacker, and the ids and records that are saved with them."""

from blend.ensemble.artifact import Artifact
from blend.ensemble.ensemble import Ensemble, Scores
from blend.ensemble.meta_features import MetaFeatures

__all__ = ["Artifact", "Ensemble", "MetaFeatures", "Scores"]

"""What was trained: the models, their stacker, and the ids and records that are saved with them."""

from blend.ensemble.artifact import Artifact
from blend.ensemble.ensemble import Ensemble, Scores
from blend.ensemble.list_ensemble import ListEnsemble, TopItems
from blend.ensemble.list_validation import ListValidation
from blend.ensemble.meta_features import MetaFeatures

__all__ = ["Artifact", "Ensemble", "ListEnsemble", "ListValidation", "MetaFeatures", "Scores", "TopItems"]

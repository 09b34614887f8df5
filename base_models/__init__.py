"""Base predictors of ratings, on integer codes and arrays."""

from base_models.baselines.baseline import Baseline
from base_models.baselines.global_effects import GlobalEffects
from base_models.bayesian_mf import BayesianMF
from base_models.core.model import Cost, Forecast, Model
from base_models.core.ratings import NO_TIME, UNKNOWN, Pairs, Ratings
from base_models.factors.als import ALS
from base_models.factors.biased_mf import BiasedMF
from base_models.factors.nsvd import NSVD
from base_models.factors.svd import SVD
from base_models.factors.svdpp import SVDpp
from base_models.factors.temporal_mf import TemporalMF
from base_models.neighbours.joint_knn import JointKNN
from base_models.neighbours.knn import ItemKNN, UserKNN
from base_models.neighbours.residual_knn import ResidualKNN
from base_models.rbm import RBM

__all__ = [
    "ALS",
    "NO_TIME",
    "NSVD",
    "RBM",
    "SVD",
    "UNKNOWN",
    "Baseline",
    "BayesianMF",
    "BiasedMF",
    "Cost",
    "Forecast",
    "GlobalEffects",
    "ItemKNN",
    "JointKNN",
    "Model",
    "Pairs",
    "Ratings",
    "ResidualKNN",
    "SVDpp",
    "TemporalMF",
    "UserKNN",
]

"""Base predictors of ratings, on integer codes and arrays."""

from base_models.als import ALS
from base_models.baseline import Baseline
from base_models.bayesian_mf import BayesianMF
from base_models.biased_mf import BiasedMF
from base_models.global_effects import GlobalEffects
from base_models.joint_knn import JointKNN
from base_models.knn import ItemKNN, UserKNN
from base_models.model import Cost, Forecast, Model
from base_models.nsvd import NSVD
from base_models.ratings import NO_TIME, UNKNOWN, Pairs, Ratings
from base_models.rbm import RBM
from base_models.residual_knn import ResidualKNN
from base_models.svd import SVD
from base_models.svdpp import SVDpp
from base_models.temporal_mf import TemporalMF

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

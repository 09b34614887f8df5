"""Base predictors of ratings and rankers of items, on integer codes and arrays."""

from base_models.baselines.baseline import Baseline
from base_models.baselines.global_effects import GlobalEffects
from base_models.bayesian_mf import BayesianMF
from base_models.core.events import Events
from base_models.core.histories import Histories
from base_models.core.model import Cost, Forecast, Model
from base_models.core.ranker import Ranker
from base_models.core.ratings import NO_TIME, UNKNOWN, Pairs, Ratings
from base_models.factors.als import ALS
from base_models.factors.biased_mf import BiasedMF
from base_models.factors.nsvd import NSVD
from base_models.factors.svd import SVD
from base_models.factors.svdpp import SVDpp
from base_models.factors.temporal_mf import TemporalMF
from base_models.neighbours.implicit_knn import ImplicitKNN
from base_models.neighbours.joint_knn import JointKNN
from base_models.neighbours.knn import ItemKNN, UserKNN
from base_models.neighbours.residual_knn import ResidualKNN
from base_models.rankers.attributes import ItemAttributes, UserAttributes
from base_models.rankers.ease import EASE
from base_models.rankers.graph_filter import GraphFilter
from base_models.rankers.implicit_als import ImplicitALS
from base_models.rankers.likely import Likely
from base_models.rankers.low_pass_svd import LowPassSVD
from base_models.rankers.next_item import Follows, NextItemRidge
from base_models.rankers.popularity import Popularity
from base_models.rankers.random_walk import RandomWalk
from base_models.rbm import RBM

__all__ = [
    "ALS",
    "EASE",
    "NO_TIME",
    "NSVD",
    "RBM",
    "SVD",
    "UNKNOWN",
    "Baseline",
    "BayesianMF",
    "BiasedMF",
    "Cost",
    "Events",
    "Follows",
    "Forecast",
    "GlobalEffects",
    "GraphFilter",
    "Histories",
    "ImplicitALS",
    "ImplicitKNN",
    "ItemAttributes",
    "ItemKNN",
    "JointKNN",
    "Likely",
    "LowPassSVD",
    "Model",
    "NextItemRidge",
    "Pairs",
    "Popularity",
    "RandomWalk",
    "Ranker",
    "Ratings",
    "ResidualKNN",
    "SVDpp",
    "TemporalMF",
    "UserAttributes",
    "UserKNN",
]

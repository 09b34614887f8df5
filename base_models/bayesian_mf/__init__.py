"""Hierarchical Bayesian matrix factorisation, fitted by Gibbs sampling."""

from base_models.bayesian_mf.model import BayesianMF

__all__ = ["BayesianMF"]

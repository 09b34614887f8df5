from model_suite import ModelSuite

from base_models.bayesian_mf import BayesianMF


class TestBayesianMF(ModelSuite):
    model = BayesianMF(n_factors=4, n_epochs=40)
    max_rmse = 0.5

import numpy as np
import pytest
from model_suite import TRAIN, ModelSuite

from base_models import Baseline, Pairs, Ratings
from base_models.factors.svd import SVD


class TestSVD(ModelSuite):
    model = SVD()
    max_rmse = 0.62


class TestSVDWithoutImputation(ModelSuite):
    model = SVD(impute=False, n_factors=3)
    max_rmse = 0.8


def dense(values):
    matrix = np.zeros((TRAIN.n_users, TRAIN.n_items))
    matrix[TRAIN.users, TRAIN.items] = values
    return matrix


def product(model):
    left, right = model.singular_vectors()
    return left * model.singular_values_ @ right.T


@pytest.mark.parametrize("settings", [{"impute": False}, {"reg": 0}, {"reg": 0, "n_factors": 3}])
def test_decomposes_a_small_full_matrix(settings):
    matrix = np.array([[10, 20, 10], [2, 5, 2], [8, 17, 7], [9, 20, 10], [12, 22, 11]])
    users, items = np.nonzero(matrix)
    ratings = Ratings.build(Pairs.of(users + 1, items + 1), matrix[users, items], 6, 4)
    model = SVD(centre=False, **settings).fit(ratings)
    assert model.singular_values_.round(1).tolist() == [48.6, 1.5, 1.2]
    np.testing.assert_allclose(product(model)[1:, 1:], matrix, atol=0.01)
    for vectors in model.singular_vectors():
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(3), atol=1e-4)


def test_without_imputation_it_is_the_truncated_svd():
    left, values, right = np.linalg.svd(dense(TRAIN.values - Baseline().fit(TRAIN).predict(TRAIN.pairs)))
    model = SVD(impute=False, n_factors=3).fit(TRAIN)
    np.testing.assert_allclose(model.singular_values_, values[:3], rtol=1e-4)
    np.testing.assert_allclose(product(model), left[:, :3] * values[:3] @ right[:3], atol=1e-3)


def test_reaches_the_fixed_point_of_soft_impute():
    model = SVD(reg=8, n_epochs=100).fit(TRAIN)
    filled = product(model) + dense(TRAIN.values - model.predict(TRAIN.pairs))
    left, values, right = np.linalg.svd(filled, full_matrices=False)
    np.testing.assert_allclose(product(model), left * np.maximum(values - 8, 0) @ right, atol=5e-3)

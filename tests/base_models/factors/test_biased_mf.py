import numpy as np
from model_suite import TEST, TRAIN, ModelSuite
from planted import rmse

from base_models.factors.biased_mf import BiasedMF
from base_models.factors.grid import Grid


class TestBiasedMF(ModelSuite):
    model = BiasedMF()
    max_rmse = 0.54


def test_fitting_equals_plain_gradient_descent():
    ratings, rng = TRAIN.subset(TRAIN.users < 40), np.random.default_rng(0)
    plain = BiasedMF(n_factors=20, n_epochs=2)
    plain._start(ratings, rng)
    (p, b_u), (q, b_i) = plain._sides()
    columns = Grid(ratings, rng).columns
    for epoch in plain._epochs(ratings):
        errors = []
        for u, i, value in zip(*columns, strict=True):
            errors.append(error := value - plain.mean_ - b_u[u] - b_i[i] - p[u] @ q[i])
            (gain_u, keep_u, bias_gain_u, bias_keep_u) = epoch.user_steps[u]
            (gain_i, keep_i, bias_gain_i, bias_keep_i) = epoch.item_steps[i]
            p[u], q[i] = keep_u * p[u] + gain_u * error * q[i], keep_i * q[i] + gain_i * error * p[u]
            b_u[u] = bias_keep_u * b_u[u] + bias_gain_u * error
            b_i[i] = bias_keep_i * b_i[i] + bias_gain_i * error
        plain.curve_[epoch.number] = np.sqrt(np.mean(np.square(errors)))

    model, users, items = plain.unfitted().fit(ratings), ratings.users, ratings.items
    expected = plain.mean_ + b_u[users] + b_i[items] + np.vecdot(p[users], q[items])
    np.testing.assert_allclose(model.predict(ratings.pairs), expected, atol=1e-4)
    np.testing.assert_allclose(model.curve_, plain.curve_, atol=1e-4)


def test_biases_can_be_switched_off():
    fresh = TRAIN.users > 270
    model = BiasedMF(biases=False).fit(TRAIN.subset(~fresh)).update(TRAIN, fresh)
    assert not model.user_bias_.any()
    assert not model.item_bias_.any()
    assert rmse(model, TEST) < 0.65


def test_a_long_run_does_not_overfit():
    assert rmse(BiasedMF(n_epochs=200).fit(TRAIN), TEST) < rmse(BiasedMF().fit(TRAIN), TEST) + 0.01

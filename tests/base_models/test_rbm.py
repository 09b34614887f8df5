import numpy as np
import pytest
from model_suite import TEST, TRAIN, ModelSuite
from planted import START, hold_out, planted_ratings, rmse
from planted_sessions import moody_ratings
from scipy.special import expit, softmax

from base_models import NO_TIME, Pairs, Ratings
from base_models.core.threads import thread_budget
from base_models.rbm import RBM
from base_models.rbm.sessions import find_sessions, number_sessions


class TestRBM(ModelSuite):
    model = RBM()
    max_rmse = 0.68


def test_prediction_is_the_expected_level_given_the_hidden_probabilities():
    model = RBM(n_factors=16).fit(TRAIN)
    values, levels = np.unique(TRAIN.values, return_inverse=True)
    weights = model.weights_.reshape(TRAIN.n_items, len(values) + 1, 16)
    inputs = np.zeros((TRAIN.n_users, 16))
    np.add.at(inputs, TRAIN.users, weights[TRAIN.items, levels] + weights[TRAIN.items, -1])
    hidden = expit(model.hidden_bias_ + inputs * np.sqrt(100 / (TRAIN.user_counts[:, None] + 20))) - 0.5
    logits = np.einsum("nh,nkh->nk", hidden[TEST.users], weights[TEST.items, :-1])
    chances = softmax(logits + model.user_bias_[TEST.users] + model.item_bias_[TEST.items], axis=1)
    forecast = model.forecast(TEST.pairs.undated())
    np.testing.assert_allclose(forecast.values, chances @ values, atol=1e-4)
    variances = chances @ values**2 - (chances @ values) ** 2
    np.testing.assert_allclose(forecast.signals["spread"] ** 2, variances, atol=1e-4)


@pytest.mark.parametrize("n_levels", [4, 10])
def test_bins_continuous_ratings(n_levels):
    train, test = hold_out(planted_ratings())
    model = RBM(n_levels=n_levels).fit(train)
    np.testing.assert_allclose(model.level_shares_, 1 / n_levels, atol=0.01)
    assert rmse(model, test) < 0.7


def test_learns_the_mood_of_a_session():
    train, test = hold_out(moody_ratings())
    assert rmse(RBM().fit(train), test) < rmse(RBM(sitting_learning_rate=0).fit(train), test) - 0.03


def test_sessions_end_at_a_pause_and_at_a_new_user():
    times = [NO_TIME, NO_TIME, START, START + 60, START + 200, START + 200]
    ratings = Ratings.build(Pairs.of([1, 1, 1, 1, 1, 2], [1, 2, 3, 4, 5, 1], times), np.zeros(6), 3, 6)
    sessions, first_rows = number_sessions(ratings, 60)
    assert sessions.tolist() == [1, 1, 2, 2, 3, 4]
    times = [NO_TIME, START - 61, START - 60, START + 130, START + 260, START + 60, START]
    queries = Pairs.of([1, 1, 1, 1, 1, 2, 7], [1] * 7, times)
    assert find_sessions(queries, ratings, first_rows, 60).tolist() == [0, 0, 2, 0, 3, 0, 0]


def test_threads_do_not_change_a_result_of_several_blocks():
    ratings, results = planted_ratings(n_users=1200), []
    for n_threads in 1, 3:
        with thread_budget(n_threads):
            results.append(RBM(n_epochs=2).fit(ratings).predict(ratings.pairs))
    np.testing.assert_array_equal(*results)

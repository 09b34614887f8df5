from dataclasses import replace

import numpy as np
import pytest
from model_suite import TEST, TRAIN, ModelSuite
from planted import hold_out, rmse
from planted_sessions import moody_ratings
from scipy.optimize import nnls

from base_models.neighbours import joint_knn
from base_models.neighbours.joint_knn import JointKNN
from base_models.neighbours.similarity import SIMILARITY_OF_LEVEL


class TestJointKNN(ModelSuite):
    model = JointKNN()
    max_rmse = 0.72


def test_weights_solve_the_non_negative_problem():
    model = JointKNN(n_neighbors=80, n_sweeps=200, time_boost=0).fit(TRAIN)
    alike = SIMILARITY_OF_LEVEL[model.lists_.matrix().toarray()].astype(float)
    z = TRAIN.values - model.baseline_.predict(TRAIN.pairs)
    pairs = TEST.pairs.take(slice(None, None, 40))
    corrections = model.predict(pairs) - model.baseline_.predict(pairs)
    for user, item, correction in zip(pairs.users, pairs.items, corrections, strict=True):
        rows = (TRAIN.users == user) & (alike[item, TRAIN.items] > 0)
        b = alike[item, TRAIN.items[rows]]
        a = np.maximum(alike[np.ix_(TRAIN.items[rows], TRAIN.items[rows])], np.outer(b, b))
        np.fill_diagonal(a, model.reg)
        root = np.linalg.cholesky(a)
        assert correction == pytest.approx(nnls(root.T, np.linalg.solve(root, b))[0] @ z[rows], abs=1e-3)


def test_items_beyond_the_table_are_still_predicted(monkeypatch):
    monkeypatch.setattr(joint_knn, "_table_size", lambda _: 20)
    assert rmse(JointKNN().fit(TRAIN), TEST) < 0.72


def test_learns_the_mood_of_a_session():
    train, test = hold_out(moody_ratings())
    assert rmse(JointKNN().fit(train), test) < rmse(JointKNN(time_boost=0).fit(train), test) - 0.03


def test_a_remote_query_is_as_good_as_an_undated_one():
    train, test = hold_out(moody_ratings())
    model, remote = JointKNN().fit(train), replace(test.pairs, times=test.times + 10**10)
    np.testing.assert_allclose(model.predict(remote), model.predict(test.pairs.undated()), atol=0.02)

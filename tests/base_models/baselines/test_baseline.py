import numpy as np
from model_suite import TEST, TRAIN, ModelSuite

from base_models import Baseline


class TestBaseline(ModelSuite):
    model = Baseline()
    max_rmse = 0.9


def test_biases_converge_to_the_joint_ridge_solution():
    model = Baseline(user_reg=5, item_reg=5, n_epochs=200).fit(TRAIN)
    design = np.hstack([np.eye(TRAIN.n_users)[TRAIN.users], np.eye(TRAIN.n_items)[TRAIN.items]])
    centred = TRAIN.values - TRAIN.values.mean()
    expected = np.linalg.solve(design.T @ design + 5 * np.eye(design.shape[1]), design.T @ centred)
    np.testing.assert_allclose(np.r_[model.user_bias_, model.item_bias_], expected, atol=1e-4)


def test_means():
    first = TEST.pairs.take(slice(1))
    item_mean = TRAIN.values[TRAIN.items == first.items[0]].mean()
    np.testing.assert_allclose(Baseline(method="item_mean").fit(TRAIN).predict(first), item_mean, atol=1e-6)
    overall = Baseline(method="global_mean").fit(TRAIN).predict(first)
    np.testing.assert_allclose(overall, TRAIN.values.mean(), atol=1e-6)

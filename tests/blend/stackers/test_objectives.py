from dataclasses import replace

import numpy as np
import pytest
from held_out import planted
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score, root_mean_squared_error

from blend.stackers import GBDT, Auto, Binned, FeatureWeighted, Greedy, Linear, Mean, Neural
from blend.stackers.binary import AUC, LogLoss
from blend.stackers.objective import AbsoluteError
from blend.stackers.splits import make_splits

FLEXIBLE = [
    Binned(),
    FeatureWeighted(),
    GBDT(n_trees=60, feature_share=1, learning_rate=0.2),
    Neural(hidden=(16,), n_epochs=8, learning_rate=0.02, reg=0.4),
    Auto(stackers=[Linear(), Binned()]),
]


def binary(seed=0, kind=LogLoss):
    oof, rng = planted(seed=seed), np.random.default_rng([seed, 1])
    targets = (rng.random(len(oof)) < expit(4 * (oof.targets - 3))).astype(float)
    chances = expit(oof.predictions - 3)
    objective = kind.of(targets, chances)
    return replace(oof, targets=targets, predictions=objective.link(chances), objective=objective)


def skewed(seed=0):
    oof, rng = planted(seed=seed), np.random.default_rng([seed, 1])
    targets = oof.targets + 10 * (rng.random(len(oof)) < 0.1) * rng.exponential(size=len(oof))
    return replace(oof, targets=targets, objective=AbsoluteError.of(targets, oof.predictions))


def error(stacker, make):
    test = make(1)
    return test.objective.error(test.losses(stacker.unfitted().fit(make(0)).predict(test)))


@pytest.mark.parametrize("seed", range(6))
def test_metrics_equal_scikit_learns_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    chances = rng.uniform(0.06, 0.94, 300).round(seed % 3 + 1)
    targets, weights = 1.0 * (rng.random(300) < chances), rng.exponential(size=300) if seed % 2 else None
    oracles = {
        "logloss": log_loss,
        "auc": roc_auc_score,
        "rmse": root_mean_squared_error,
        "mae": mean_absolute_error,
    }
    expected = {name: oracle(targets, chances, sample_weight=weights) for name, oracle in oracles.items()}
    assert LogLoss().metrics(chances, targets, weights) == pytest.approx(expected)


def test_the_link_of_probabilities_is_undone_and_no_result_is_certain():
    objective, chances = LogLoss(least=1e-3), np.array([1e-9, 1e-4, 0.3, 0.999, 1 - 1e-7])
    np.testing.assert_allclose(objective.inverse_link(objective.link(chances)), chances)
    for each in objective, AUC():
        results = each.response(100 * each.link(np.array([0.0, 1.0])))
        assert 0 < results[0] < results[1] < 1


def test_under_log_loss_the_linear_stacker_is_a_logistic_regression():
    oof = binary()
    oracle = LogisticRegression(C=1e9, tol=1e-8).fit(oof.predictions, oof.targets)
    np.testing.assert_allclose(Linear(reg=0).fit(oof).weights_, oracle.coef_[0], atol=0.01)


def test_under_mae_the_linear_stacker_nears_a_median_regression():
    fit, test = skewed(), skewed(1)
    oracle = QuantileRegressor(alpha=0).fit(fit.predictions[:1500], fit.targets[:1500])
    assert error(Linear(), skewed) < 1.01 * mean_absolute_error(
        test.targets, oracle.predict(test.predictions)
    )


@pytest.mark.parametrize("make", [binary, lambda seed: binary(seed, AUC), skewed], ids=["log", "auc", "mae"])
@pytest.mark.parametrize("stacker", FLEXIBLE, ids=lambda each: each.kind)
def test_flexible_stackers_gain_under_every_objective(stacker, make):
    assert error(stacker, make) < 0.985 * error(Linear(), make)


@pytest.mark.parametrize("stacker", [Mean(), Greedy()], ids=lambda each: each.kind)
def test_averaging_stackers_average_probabilities(stacker):
    oof = binary()
    fitted = stacker.unfitted().fit(oof)
    np.testing.assert_allclose(oof.predicted(fitted.predict(oof)), expit(oof.predictions) @ fitted.weights_)


def test_mae_rounds_only_to_levels_that_the_targets_take():
    halves = np.tile([0.5, 1.0, 2.0], 20)
    rounded = AbsoluteError.of(halves, halves[:, None]).rounded(np.array([-3, 0.8, 1.4, 1.6]))
    assert rounded.tolist() == [0.5, 1, 1, 2]
    assert not skewed().objective.levels


@pytest.mark.parametrize("n_groups", [2, 3, 7, 200])
def test_no_group_is_both_fitted_and_judged(n_groups):
    oof = planted()
    oof = replace(oof, groups=oof.groups % n_groups)
    splits = make_splits(oof, 0, None)
    assert (sum(each.judged for each in splits) == 1).all()
    assert not any(set(oof.groups[fit]) & set(oof.groups[judged]) for fit, judged in splits)

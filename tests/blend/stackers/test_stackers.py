from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from held_out import planted
from measures import rmse
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neural_network import MLPRegressor

from base_models.core.errors import BlendError
from base_models.core.state import flatten, restore
from base_models.core.threads import thread_budget
from blend.stackers import GBDT, Auto, Bagged, Binned, Combined, FeatureWeighted, Greedy, Linear, Mean, Neural
from blend.stackers.out_of_fold import Kind
from blend.stackers.perceptron import forward
from blend.stackers.runs import Runs
from blend.stackers.splits import make_splits
from blend.stackers.trees import complete_trees, sum_trees
from blend.training.pruning import prune

FIT, TEST = planted(), planted(seed=1)
SMALL_NET, FEW_TREES = (
    Neural(hidden=(16,), n_epochs=8, learning_rate=0.02, reg=0.4),
    GBDT(n_trees=60, feature_share=1, learning_rate=0.2),
)
VARYING = [Binned(), FeatureWeighted(), FEW_TREES, SMALL_NET, Bagged(stacker=Binned(), n_bags=2)]
COMMITTEES = [kind(stackers=[Linear(), Binned(), FeatureWeighted()]) for kind in (Combined, Auto)]
every_stacker = pytest.mark.parametrize(
    "stacker", [Mean(), Linear(), Greedy(), *VARYING, *COMMITTEES], ids=lambda s: s.kind
)


def error(stacker, fit=FIT, test=TEST):
    return rmse(stacker.unfitted().fit(fit).predict(test) - test.targets)


@pytest.mark.parametrize("stacker", VARYING + COMMITTEES, ids=lambda s: s.kind)
def test_learns_whom_to_trust_from_the_support(stacker):
    assert error(stacker) < 0.9 * error(Linear())


@every_stacker
def test_predictions_depend_on_neither_saving_nor_threads_nor_other_rows(stacker):
    with thread_budget(1):
        expected = stacker.unfitted().fit(FIT).predict(TEST)
    with thread_budget(2):
        copy = restore(flatten(stacker.unfitted().fit(FIT)))
    np.testing.assert_array_equal(copy.predict(TEST), expected)
    np.testing.assert_array_equal(copy.predict(TEST.take(slice(5, 12))), expected[5:12])
    assert copy.predict(TEST.take(slice(0))).shape == (0,)


@every_stacker
@pytest.mark.parametrize("n", [1, 5, 150])
def test_few_or_constant_rows_give_finite_predictions(stacker, n):
    few = planted(n)
    for oof in few, replace(few, targets=np.full(n, 3.0), predictions=np.full((n, 3), 3.0)):
        fitted = stacker.unfitted()
        fitted.fit_and_validate(oof)
        assert np.isfinite(fitted.predict(TEST)).all()


@pytest.mark.parametrize("stacker", [Linear(), Greedy(), *VARYING, *COMMITTEES], ids=lambda s: s.kind)
def test_rows_of_no_weight_teach_nothing(stacker):
    light = np.arange(len(FIT)) % 3 == 0
    misled = replace(FIT, targets=np.where(light, FIT.predictions[:, 2], FIT.targets))
    assert (
        error(stacker, replace(misled, weights=1.0 - light)) < 1.1 * error(stacker) < error(stacker, misled)
    )


def test_a_weight_of_two_is_a_repeated_row():
    twice = np.arange(len(FIT)) < 500
    repeated = FIT.take(np.r_[np.arange(len(FIT)), np.arange(500)])
    weighted = replace(FIT, weights=1.0 + twice)
    np.testing.assert_allclose(Linear(reg=0.1).fit(weighted).weights_, Linear(reg=0.1).fit(repeated).weights_)
    assert weighted.losses(FIT.predictions[:, 0]).mean() == pytest.approx(
        repeated.losses(repeated.predictions[:, 0]).mean()
    )


def test_linear_equals_scikit_learn():
    deviations = FIT.predictions.std(axis=0)
    oracle = Ridge(alpha=0.01 * len(FIT)).fit(FIT.predictions / deviations, FIT.targets)
    np.testing.assert_allclose(
        Linear(reg=0.01).fit(FIT).predict(TEST), oracle.predict(TEST.predictions / deviations)
    )
    cancelling = replace(FIT, targets=FIT.targets - 0.5 * FIT.predictions[:, 2])
    oracle = LinearRegression(positive=True).fit(cancelling.predictions, cancelling.targets)
    np.testing.assert_allclose(
        Linear(reg=0, non_negative=True).fit(cancelling).weights_, oracle.coef_, atol=1e-7
    )


def test_greedy_averages_the_useful_models():
    np.testing.assert_allclose(Greedy().fit(FIT).weights_, [0.46, 0.46, 0.08], atol=0.05)


@pytest.mark.parametrize(("depth", "n_leaves"), [(1, 2), (2, 4), (5, 12), (10, 60)])
def test_summing_the_trees_equals_lightgbm_on_both_sides_of_each_threshold(depth, n_leaves):
    inputs = FIT.predictions.astype(np.float32)
    settings = {"max_depth": depth, "num_leaves": n_leaves, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(inputs, FIT.targets), 20)
    trees = complete_trees(booster, depth)
    edges = np.repeat(np.unique(trees[1]).astype(np.float32)[:, None], inputs.shape[1], axis=1)
    inputs = np.vstack([inputs, edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    for rows in inputs, inputs[:1], inputs[:64]:
        np.testing.assert_allclose(sum_trees(Runs.of(rows), *trees), booster.predict(rows), atol=1e-5)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_rows", [0, 1, 31, 32, 33, 200])
def test_runs_give_back_their_rows(n_rows, order):
    rows = np.arange(n_rows * 3, dtype=np.float32).reshape(n_rows, 3).copy(order)
    np.testing.assert_array_equal(Runs.of(rows).rows(), rows)
    np.testing.assert_array_equal(Runs.of(rows).column(2), rows[:, 2])


@pytest.mark.parametrize("hidden", [(1,), (9, 6), (4, 17, 2)])
def test_running_the_network_equals_scikit_learn(hidden):
    inputs = FIT.predictions.astype(np.float32)
    network = MLPRegressor(hidden_layer_sizes=hidden, random_state=0).partial_fit(inputs, FIT.targets)
    layers = [np.vstack(layer) for layer in zip(network.coefs_, network.intercepts_, strict=True)]
    np.testing.assert_allclose(forward(Runs.of(inputs), layers), network.predict(inputs), atol=1e-5)


def test_a_mask_of_another_length_is_refused():
    with pytest.raises(IndexError):
        FIT.take(np.arange(len(FIT) - 1) % 2 == 0)


def test_auto_keeps_the_simpler_unless_the_gain_is_clear():
    auto = Auto(stackers=[Linear(), FEW_TREES])
    choices = [auto.unfitted().fit(planted(switch=0, seed=seed)).chosen_ for seed in range(6)]
    assert choices.count("linear") >= 5  # Now and then luck does reach two standard errors.
    assert auto.unfitted().fit(FIT).chosen_ != "linear"


def test_auto_takes_a_large_gain_that_few_rows_cannot_prove():
    for seed in range(10):
        few = planted(60, seed=seed)
        found = Auto(stackers=[Greedy(), Linear()]).fit_and_validate(few)
        errors = {name: rmse(own - few.targets[found.rows]) for name, own in found.candidates.items()}
        assert errors[found.chosen] < 1.01 * min(errors.values())


def test_auto_is_not_fooled_by_item_shifts_that_the_future_will_not_repeat():
    plain = planted(6000, switch=0)
    items = plain.items % 24
    shifts = np.random.default_rng(0).normal(0, 0.3, 24)
    features = np.column_stack([items, plain.features[:, 1]]).astype(np.float32)
    probe = replace(plain, items=items, features=features, targets=plain.targets + shifts[items])
    auto = Auto(stackers=[Linear(), FEW_TREES])
    assert auto.unfitted().fit(probe).chosen_ != "linear"
    assert auto.unfitted().fit(replace(probe, kinds=probe.kinds + np.int8(Kind.FUTURE))).chosen_ == "linear"


@pytest.mark.parametrize("kind", [Kind.LATEST, Kind.FUTURE])
def test_stackers_are_judged_on_users_that_they_did_not_fit(kind):
    splits = make_splits(replace(FIT, kinds=FIT.kinds + np.int8(kind)), 0)
    assert (sum(each.judged for each in splits) == 1).all()
    assert not any(set(FIT.users[each.fit]) & set(FIT.users[each.judged]) for each in splits)


def test_pruning_drops_noise_and_one_of_two_copies():
    copies = replace(
        FIT,
        model_names=["a", "b", "c", "b2"],
        predictions=FIT.predictions[:, [0, 1, 2, 1]],
        covered=FIT.covered[:, [0] * 4],
    )
    assert set(prune(copies, copies.model_names, []).model_names) in ({"a", "b"}, {"a", "b2"})


def test_other_columns_are_refused():
    with pytest.raises(BlendError, match="other columns"):
        Linear().fit(FIT).predict(TEST.only(["a"]))


def test_the_bootstrap_interval_matches_the_spread_over_new_samples():
    def difference(oof):
        errors = oof.predictions - oof.targets[:, None]
        return errors[:, 0], errors[:, 1]

    low, high = FIT.objective.difference_interval(*np.square(difference(FIT)), FIT.groups)
    spread = np.std([rmse(a) - rmse(b) for a, b in (difference(planted(seed=seed)) for seed in range(60))])
    assert high - low == pytest.approx(2 * 1.96 * spread, rel=0.3)

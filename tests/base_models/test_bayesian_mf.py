from dataclasses import replace

import numpy as np
import pytest
from model_suite import TEST, TRAIN, ModelSuite
from planted import START, hold_out, planted_ratings, rmse
from scipy import stats
from scipy.sparse import csr_array

from base_models import NO_TIME, Pairs, Ratings
from base_models.bayesian_mf import BayesianMF, effects, normal
from base_models.bayesian_mf.effects import Effect, plan_effects
from base_models.bayesian_mf.factors import Layout, Vectors, Weights
from base_models.bayesian_mf.low_rank import Samples, truncate
from base_models.bayesian_mf.neighbours import describe_neighbours
from base_models.bayesian_mf.paths import Paths
from base_models.bayesian_mf.priors import Features, Prior
from base_models.bayesian_mf.probit import Probit, find_edges
from base_models.bayesian_mf.time_axes import POSITION, SESSION, TIME, UNDATED, find_slots
from base_models.core.ratings import DAY
from base_models.core.threads import thread_budget

QUICK = BayesianMF(n_factors=4, n_epochs=40)


class TestProbitLink(ModelSuite):
    model = QUICK
    max_rmse = 0.51


class TestLinearLink(ModelSuite):
    model = QUICK.unfitted(link="linear")
    max_rmse = 0.51


def standardised(ratings, values):
    return ratings.with_values(((values - values.mean()) / values.std()).astype(np.float32))


def with_times(ratings, times):
    pairs = Pairs.of(ratings.users, ratings.items, times)
    return Ratings.build(pairs, ratings.values, ratings.n_users, ratings.n_items)


def bursty_ratings():
    """Each user rates in four sessions, and is in another mood in each."""
    rng, ratings = np.random.default_rng(0), planted_ratings()
    sessions = 4 * ratings.users + rng.integers(0, 4, len(ratings))
    moods, times = rng.normal(size=sessions.max() + 1), rng.integers(0, 700 * DAY, sessions.max() + 1)
    return with_times(standardised(ratings, ratings.values + 0.6 * moods[sessions]), START + times[sessions])


def test_the_normal_tables_match_scipy():
    x, p = np.linspace(-9, 9, 301), np.r_[1e-6, np.linspace(0.001, 0.999, 301)]
    np.testing.assert_allclose([normal.cdf(value) for value in x], stats.norm.cdf(x), atol=1e-6)
    np.testing.assert_allclose([normal.quantile(value) for value in p], stats.norm.ppf(p), atol=5e-3)
    draws = np.array([normal.gaussian(counter) for counter in range(20_000)])
    assert stats.kstest(draws, "norm").pvalue > 0.01
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.03


@pytest.mark.parametrize("side", [0, 1])
def test_vectors_are_drawn_from_the_ridge_posterior(side):
    rng, ratings = np.random.default_rng(0), planted_ratings(n_users=40, n_items=40, density=0.6)
    codes, other_codes = (ratings.users, ratings.items)[:: 1 - 2 * side]
    others = rng.normal(size=(42, 16)).astype(np.float32)
    weights, residuals = Weights(*rng.uniform(0.7, 1.4, (2, 42)).astype(np.float32)), ratings.values.copy()
    precisions = np.r_[0, np.full(15, 20)].astype(np.float32)
    vectors, draws = Vectors(Layout.both(ratings)[side], 16), []
    for seed in rng.integers(2**62, size=1500).tolist():
        vectors.draw(others, precisions, residuals, weights, seed)
        draws.append(vectors.values[3, 1:].copy())
    met = other_codes[codes == 3]
    design, own = others[met, 1:], weights.own[3] * weights.other[met]
    covariance = np.linalg.inv(design.T * own @ design + 20 * np.eye(15))
    mean = covariance @ (design.T * own) @ ratings.values[codes == 3]
    np.testing.assert_allclose(np.mean(draws, axis=0), mean, atol=0.02)
    np.testing.assert_allclose(np.cov(np.transpose(draws)), covariance, atol=0.005)
    scores = (vectors.values[codes] * others[other_codes]).sum(axis=1)
    np.testing.assert_allclose(residuals, ratings.values - scores, atol=1e-3)
    assert not vectors.values[:, 0].any()


@pytest.mark.parametrize("in_order", [False, True])
def test_neighbour_signals_equal_a_plain_computation_on_histories_of_any_length(in_order):
    rng, lengths = np.random.default_rng(0), [1, 15, 16, 64, 65, 768, 769, 1000]
    users = np.repeat(np.arange(1, 9), lengths)
    items = np.concatenate([rng.permutation(1000)[:n] + 1 for n in lengths])
    times = START + 60 * rng.permutation(len(users))
    history = Ratings.build(Pairs.of(users, items, times), np.zeros(len(users)), 9, 1001)
    residuals = rng.integers(-60, 60, (len(users), 2)).astype(np.int8)
    vectors = rng.normal(0.1, 0.15, (1001, 32)).astype(np.float32)
    times = np.where(rng.random(300) < 0.3, NO_TIME, rng.choice(times[::90], 300))
    queries = Pairs.of(rng.integers(0, 9, 300), rng.integers(0, 1001, 300), times)
    queries = queries.take(np.lexsort([times, queries.users])) if in_order else queries
    found = describe_neighbours(queries, history, residuals, vectors)
    for user, item, time, signals in zip(queries.users, queries.items, queries.times, found.T, strict=True):
        rows, dated = np.flatnonzero(history.users == user), time != NO_TIME
        middle = np.searchsorted(history.times[rows], time) if dated else len(rows)
        rows = rows[max(0, min(middle - 384, len(rows) - 768)) :][:768]
        cosines = (vectors[history.items[rows]] @ vectors[item]).clip(0) * (history.items[rows] != item)
        recency = 600 / (600 + np.abs(history.times[rows] - time)) if dated else 0
        weighted = (cosines**5, 0.7), (cosines**10, 0.1), (cosines**4 * recency, 0.5)
        means = [w @ residuals[rows, int(not dated)] / 32 / (w.sum() + reg) for w, reg in weighted]
        np.testing.assert_allclose(signals, [*means, np.log1p(np.sum(cosines**5))], atol=1e-4)


def test_the_prior_learns_planted_loadings_and_keeps_deviations_current():
    rng = np.random.default_rng(0)
    attributes, planted = rng.normal(size=(TRAIN.n_users, 3)), 0.3 * rng.normal(size=(3, 16))
    features = Features.of(replace(TRAIN, user_features=csr_array(attributes)), 0)
    vectors = Vectors(Layout.both(TRAIN)[0], 16)
    values = (attributes @ planted + 0.2 * rng.normal(size=vectors.values.shape)) * vectors.active[:, None]
    vectors.deviations[:] = values
    prior = Prior(features, np.ones(16, np.float32), rng)
    for _ in range(40):
        prior.draw(vectors, overshoot=0)
    means = sum(block.times(loadings) for block, loadings in zip(features, prior.loadings, strict=True))
    np.testing.assert_allclose(vectors.deviations, values - means, atol=1e-4)
    np.testing.assert_allclose(prior.loadings[2], planted, atol=0.08)
    assert 20 < prior.precisions.mean() < 35


@pytest.mark.parametrize("owner", ["user", "item", "all"])
def test_a_path_is_the_gaussian_process_mean_at_and_between_nodes(owner):
    rng, ratings = np.random.default_rng(0), planted_ratings(n_users=12, n_items=12, density=0.8)
    ratings = with_times(ratings, np.where(rng.random(len(ratings)) < 0.2, NO_TIME, ratings.times))
    effect = Effect(owner=owner, clock=TIME, tick=30 * DAY, memories=(5,))
    paths, weights = Paths(effect, ratings), rng.uniform(5, 50, len(ratings)).astype(np.float32)
    paths.solve(ratings.values.copy(), weights)
    queries = Pairs.of([2] * 40, [2] * 40, START + 30 * DAY * np.arange(-8, 32))
    means, variances = np.zeros((40, 1), np.float32), np.zeros(40, np.float32)
    query_owners, query_slots = effect.locate(queries, ratings, fitted=False)
    paths.as_effect(paths.values, paths.variances).add(query_owners, query_slots, means, variances)

    owners, slots = effect.locate(ratings.pairs, ratings, fitted=True)
    rows = (owners == query_owners[0]) & (slots != UNDATED)
    across, within = (
        paths.variances * np.exp(-np.abs(at[:, None] - slots[rows]) / 5) for at in (query_slots, slots[rows])
    )
    expected = across @ np.linalg.solve(within + np.diag(1 / weights[rows]), ratings.values[rows])
    np.testing.assert_allclose(means[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("clock", [POSITION, SESSION])
def test_a_held_out_rating_gets_the_slot_that_it_would_as_a_fitted_one(clock):
    ratings = bursty_ratings()
    fitted = find_slots(clock, 2, ratings.pairs, ratings, fitted=True)
    for row in 0, 100, 2000:
        held = np.arange(len(ratings)) == row
        assert find_slots(clock, 2, ratings.pairs.take(held), ratings.subset(~held), False) == fitted[row]


def test_users_slots_are_no_finer_than_the_dates_or_than_memory_allows(monkeypatch):
    def user_ticks(ratings):
        return [effect.tick for effect in plan_effects(ratings) if effect.owner == "user"]

    crowded = with_times(TRAIN, START + TRAIN.times % (10 * DAY))
    assert user_ticks(crowded) == [1, 3600]
    assert user_ticks(with_times(crowded, crowded.times // DAY * DAY)) == [3600]
    monkeypatch.setattr(effects, "MAX_USER_NODES", len(TRAIN) // 2)
    assert min(user_ticks(crowded)) > DAY


def test_cut_points_are_recovered_given_the_scores():
    rng, ratings = np.random.default_rng(0), planted_ratings(n_users=60, n_items=400, density=0.9)
    cuts = np.cumsum(np.exp(0.4 * rng.normal(size=(ratings.n_users, 3))), axis=1) - 2
    scores = rng.normal(size=len(ratings)).astype(np.float32)
    levels = ((scores + rng.normal(size=len(ratings)))[:, None] > cuts[ratings.users]).sum(axis=1)
    ratings = standardised(ratings, levels)
    probit = Probit(ratings, find_edges(ratings.values))
    residuals, draws = probit.latent - scores, []
    for _ in range(120):
        probit.draw(residuals, np.ones_like(scores), rng, move_cuts=True)
        draws.append(probit.cuts.copy())
    assert np.abs(np.mean(draws[60:], axis=0) - cuts)[1:-1].mean() < 0.1
    assert residuals.std() == pytest.approx(1, abs=0.03)


def test_stray_values_do_not_hide_the_levels_and_a_fine_scale_is_binned():
    rng = np.random.default_rng(0)
    values = np.r_[rng.choice(5, 20_000, p=[0.01, 0.04, 0.15, 0.4, 0.4]), rng.uniform(0, 4, 50)]
    assert find_edges(values).tolist() == [1, 2, 3, 4]
    assert len(find_edges(rng.normal(size=5000))) == 15


def test_the_mean_of_rotated_samples_survives_truncation():
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(30, 3)), rng.normal(size=(20, 3))
    users, items = Samples(np.arange(25), 5, 6, 3), Samples(np.arange(20), 0, 6, 3)
    for _ in range(10):
        rotation = stats.ortho_group.rvs(3, random_state=rng)
        users.add(left[:25] @ rotation, [left[25:] @ rotation], np.full(3, 4.0))
        items.add(right @ rotation, [], np.full(3, 4.0))
        if users.is_full:
            truncate(users, items)
    truncate(users, items)
    (found_left, covariance), (found_right, _) = users.result(10), items.result(10)
    np.testing.assert_allclose(found_left @ found_right.T, left @ right.T, atol=2e-3)
    np.testing.assert_allclose(found_right @ covariance @ found_right.T, right @ right.T / 4, atol=2e-3)


def test_the_similar_residual_is_a_shrunk_mean_that_skips_the_item_itself():
    rng = np.random.default_rng(0)
    vectors = rng.uniform(-0.2, 0.4, (TRAIN.n_items, 16)).astype(np.float32)
    residuals = rng.integers(-60, 60, (len(TRAIN), 2), dtype=np.int8)
    user, item = TRAIN.users[50], TRAIN.items[50]
    rows = (TRAIN.users == user) & (TRAIN.items != item)
    weights = (vectors[TRAIN.items[rows]] @ vectors[item]).clip(0) ** 5
    found = describe_neighbours(Pairs.of([user], [item]), TRAIN, residuals, vectors)[0, 0]
    assert found == pytest.approx(weights @ residuals[rows, 1] / 32 / (weights.sum() + 0.7), abs=1e-5)


def test_dates_help_amid_bursts_and_cost_undated_queries_nothing():
    train, test = hold_out(bursty_ratings())
    timed, timeless = QUICK.unfitted().fit(train), QUICK.unfitted(use_time=False).fit(train)
    assert rmse(timed, test) < 0.75 * rmse(timeless, test)
    assert rmse(timed, with_times(test, np.full(len(test), NO_TIME))) < 1.01 * rmse(timeless, test)


def test_the_probit_link_wins_where_users_use_the_levels_differently():
    ratings = planted_ratings(density=0.7)
    scales = np.exp(0.7 * np.random.default_rng(0).normal(size=ratings.n_users))
    train, test = hold_out(standardised(ratings, np.rint(ratings.values * scales[ratings.users]).clip(-2, 2)))
    assert rmse(QUICK.unfitted().fit(train), test) < 0.97 * rmse(
        QUICK.unfitted(link="linear").fit(train), test
    )


def test_the_link_is_linear_for_an_unbounded_scale_or_for_light_users():
    def is_probit(ratings):
        return len(QUICK.unfitted(n_epochs=1).fit(ratings).posterior_.edges_) > 0

    unbounded = planted_ratings()
    assert is_probit(TRAIN)
    assert is_probit(standardised(unbounded, np.tanh(unbounded.values)))
    assert not is_probit(unbounded)
    assert not is_probit(planted_ratings(density=0.1, levels=5))


def test_attributes_predict_items_that_have_no_rating():
    rng, ratings = np.random.default_rng(0), planted_ratings()
    genres = np.eye(4, dtype=np.float32)[rng.integers(0, 4, ratings.n_items)]
    liking = rng.normal(size=(ratings.n_users, 4))
    ratings = standardised(
        ratings, ratings.values + (liking[ratings.users] * genres[ratings.items]).sum(axis=1)
    )
    train, test = ratings.subset(ratings.items > 12), ratings.subset(ratings.items <= 12)
    model = BayesianMF(n_epochs=40)
    without = rmse(model.fit(train), test)
    assert rmse(model.fit(replace(train, item_features=csr_array(genres))), test) < 0.9 * without


def test_many_small_updates_recover_what_a_refit_gains():
    train, test = hold_out(bursty_ratings())
    batch = np.where(train.users > 240, np.random.default_rng(0).integers(1, 7, len(train)), 0)
    theirs = test.subset(test.users > 240)
    model = QUICK.unfitted().fit(train.subset(batch == 0))
    before, refitted = rmse(model, theirs), rmse(QUICK.unfitted().fit(train), theirs)
    for number in range(1, 7):
        known = batch <= number
        model = model.update(train.subset(known), batch[known] == number)
    assert before - rmse(model, theirs) > 0.9 * (before - refitted)


def test_update_takes_changed_ratings_and_first_dates():
    model = QUICK.unfitted().fit(with_times(TRAIN, np.full(len(TRAIN), NO_TIME)))
    fresh = TRAIN.users == 1
    updated = model.update(TRAIN.with_values(np.where(fresh, TRAIN.values.max(), TRAIN.values)), fresh)
    pairs = TEST.pairs.take(TEST.users == 1)
    assert updated.predict(pairs).mean() > model.predict(pairs).mean() + 0.3


def test_threads_do_not_change_a_fit_of_many_blocks():
    ratings, predictions = planted_ratings(n_users=2000, n_items=200, levels=5), []
    for n_threads in 1, 3:
        with thread_budget(n_threads):
            model = QUICK.unfitted(n_epochs=3).fit(ratings)
            predictions.append(model.predict(ratings.pairs.take(np.arange(20_000))))
    np.testing.assert_array_equal(*predictions)

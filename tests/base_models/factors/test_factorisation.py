"""The parts that the factor models share, and what they all promise."""

import numpy as np
import pytest
from model_suite import TEST, TRAIN
from planted import hold_out, planted_ratings, rmse

from base_models import Baseline, Pairs, Ratings
from base_models.core.errors import DivergedError
from base_models.core.simd import zero_rows
from base_models.core.threads import thread_budget
from base_models.factors.als import ALS
from base_models.factors.biased_mf import BiasedMF
from base_models.factors.grid import Grid
from base_models.factors.nsvd import NSVD
from base_models.factors.ridge import Penalty, Side, solve_rows
from base_models.factors.svd import SVD
from base_models.factors.svdpp import SVDpp
from base_models.factors.temporal_mf import TemporalMF

LARGE = planted_ratings(1500, 300)
BY_DESCENT = [BiasedMF, SVDpp, NSVD, TemporalMF]
ALL = [*BY_DESCENT, ALS, SVD]


def standardised(ratings, values):
    return ratings.with_values(((values - values.mean()) / values.std()).astype(np.float32))


def test_the_grid_visits_each_rating_once_and_no_diagonal_shares_a_row():
    visits = []

    def record(start, stop, users, items, values, rows):
        visits.append(rows[start:stop])
        np.testing.assert_array_equal(users[start:stop], LARGE.users[rows[start:stop]])
        return float(np.square(values[start:stop]).sum())

    with thread_budget(1):
        assert Grid(LARGE, np.random.default_rng(0), np.arange(len(LARGE))).sweep(record) == pytest.approx(1)
    np.testing.assert_array_equal(np.sort(np.concatenate(visits)), np.arange(len(LARGE)))
    assert len(visits) == 4
    for one, other in visits[:2], visits[2:]:
        assert not set(LARGE.users[one]) & set(LARGE.users[other])
        assert not set(LARGE.items[one]) & set(LARGE.items[other])


def test_conjugate_gradients_reach_the_ridge_solution():
    rng = np.random.default_rng(0)
    users, items = (Side(zero_rows(n, 20), np.zeros(n, np.float32)) for n in (TRAIN.n_users, TRAIN.n_items))
    items.factors[:, :20], items.bias[:] = (
        rng.normal(size=(TRAIN.n_items, 20)),
        rng.normal(size=TRAIN.n_items),
    )
    penalty = Penalty(np.full(TRAIN.n_users, 5, np.float32), np.full(TRAIN.n_users, 2, np.float32))
    solve_rows(TRAIN.by_user, users, items, penalty, n_steps=60, mean=0.5)
    for user in 1, 150, 300:
        rated, values = TRAIN.items[TRAIN.users == user], TRAIN.values[TRAIN.users == user]
        design = np.column_stack([items.factors[rated], np.ones(len(rated))])
        gram = design.T @ design + np.diag([5] * 32 + [2])
        expected = np.linalg.solve(gram, design.T @ (values - 0.5 - items.bias[rated]))
        np.testing.assert_allclose(np.r_[users.factors[user], users.bias[user]], expected, atol=5e-3)


@pytest.mark.parametrize("kind", ALL)
def test_threads_do_not_change_a_fit_of_several_blocks(kind):
    def predictions(n_threads):
        with thread_budget(n_threads):
            return kind(n_factors=20, n_epochs=2).fit(LARGE).predict(LARGE.pairs)

    np.testing.assert_array_equal(predictions(1), predictions(3))


@pytest.mark.parametrize("kind", ALL)
def test_settings_are_obeyed(kind):
    model = kind(n_factors=5, n_epochs=7, reg=0.07).fit(TRAIN)
    assert model.reg_ == 0.07
    assert len(model.curve_) == 7
    assert model.curve_[-1] < model.curve_[0]
    assert not model.item_factors_[:, 5:].any()


@pytest.mark.parametrize("kind", ALL)
def test_the_default_penalty_holds_back_on_sparse_noisy_ratings(kind):
    train, test = hold_out(planted_ratings(2000, 1000, density=0.006, noise=1.0))
    assert rmse(kind().fit(train), test) < rmse(Baseline().fit(train), test) + 0.01


@pytest.mark.parametrize("kind", ALL)
def test_update_learns_from_further_ratings_of_known_users(kind):
    fresh = (TRAIN.users <= 60) & (np.random.default_rng(0).random(len(TRAIN)) < 0.8)
    old, theirs = kind().fit(TRAIN.subset(~fresh)), TEST.subset(TEST.users <= 60)
    before, refitted = rmse(old, theirs), rmse(kind().fit(TRAIN), theirs)
    assert before - rmse(old.update(TRAIN, fresh), theirs) > 0.7 * (before - refitted) > 0


@pytest.mark.parametrize("kind", BY_DESCENT)
def test_wild_outliers_do_not_diverge(kind):
    values = TRAIN.values.copy()
    values[::2000] = 9999
    assert rmse(kind().fit(wild := standardised(TRAIN, values)), wild) < 1.01


def test_rare_large_ratings_are_not_taken_for_outliers():
    train, test = hold_out(standardised(LARGE, LARGE.values > 2.3))
    assert rmse(BiasedMF().fit(train), test) < rmse(Baseline().fit(train), test) - 0.05


@pytest.mark.parametrize("kind", BY_DESCENT)
def test_a_user_with_100_000_ratings_does_not_spoil_the_rest(kind):
    rng, items = np.random.default_rng(0), np.arange(1, 100_001)
    heavy = Pairs.of(np.full(len(items), TRAIN.n_users), items, rng.choice(TRAIN.times, len(items)))
    pairs = Pairs(
        *(np.r_[getattr(TRAIN, name), getattr(heavy, name)] for name in ("users", "items", "times"))
    )
    values = np.r_[TRAIN.values, rng.normal(size=len(items))]
    ratings = Ratings.build(pairs, values, TRAIN.n_users + 1, len(items) + 1)
    assert rmse(kind(n_factors=8, n_epochs=6).fit(ratings), TEST) < rmse(Baseline().fit(TRAIN), TEST) + 0.02


@pytest.mark.parametrize("kind", BY_DESCENT)
def test_too_high_a_learning_rate_is_named(kind):
    with pytest.raises(DivergedError, match="learning_rate"):
        kind(learning_rate=50).fit(TRAIN)

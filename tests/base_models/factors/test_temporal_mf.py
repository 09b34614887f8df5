from dataclasses import replace

import numpy as np
import pytest
from model_suite import TEST, TRAIN, ModelSuite
from planted import START, hold_out, planted_ratings, rmse

from base_models import NO_TIME, Ratings
from base_models.core.ratings import DAY
from base_models.factors.days import NO_DAY, UserDays
from base_models.factors.svdpp import SVDpp
from base_models.factors.temporal_mf import TemporalMF


class TestTemporalMF(ModelSuite):
    model = TemporalMF()
    max_rmse = 0.58


def with_effect(effect):
    """Planted ratings, given on eight days a user, plus one effect of time."""
    base, rng = planted_ratings(1000, 60, density=0.8), np.random.default_rng(1)
    users, items = base.users, base.items
    visits = rng.choice(8, len(base), p=np.r_[0.6, np.full(7, 0.4 / 7)])
    days = rng.integers(0, 700, (base.n_users, 8))[users, visits]
    lateness, signs = days / 350 - 1, rng.choice([-1, 1], (base.n_users, 8))
    appeal = rng.choice([-1, 1], base.n_items)[items]
    values = (
        base.values
        + {
            "user drift": signs[users, 0] * lateness,
            "mood": 0.6 * signs[users, visits],
            "item drift": 2 * appeal * lateness,
            "frequency": appeal * np.where(visits == 0, 1, -1),
            "daily scale": appeal * (1 + 0.7 * signs[users, visits]),
            "taste drift": appeal * (signs[users, 0] * lateness + signs[users, 1]),
        }[effect]
    )
    pairs = replace(base.pairs, times=START + days * DAY)
    return hold_out(Ratings.build(pairs, (values - values.mean()) / values.std(), base.n_users, base.n_items))


@pytest.mark.parametrize(
    "effect", ["user drift", "mood", "item drift", "frequency", "daily scale", "taste drift"]
)
def test_learns_each_effect_of_time(effect):
    train, test = with_effect(effect)
    model, timeless = TemporalMF(n_factors=16).fit(train), rmse(SVDpp(n_factors=16).fit(train), test)
    assert rmse(model, test) < timeless - 0.02
    assert rmse(model, replace(test, times=test.pairs.undated().times)) < timeless + 0.01


def test_training_and_prediction_use_one_formula():
    train, _ = with_effect("taste drift")
    model = TemporalMF(n_factors=16).fit(train)
    assert rmse(model, train) == pytest.approx(model.curve_[-1], abs=0.01)


def test_predictions_stop_changing_beyond_the_training_span():
    model, last = TemporalMF().fit(TRAIN), TRAIN.time_span[1]
    soon, never = (replace(TEST.pairs, times=np.full(len(TEST), time)) for time in (last + DAY, 2**62))
    np.testing.assert_array_equal(model.predict(soon), model.predict(never))


def test_factors_give_the_undated_predictions():
    model = TemporalMF().fit(TRAIN)
    users, items = model.factors()
    expected = np.vecdot(users[TEST.users], items[TEST.items])
    np.testing.assert_allclose(model.predict(TEST.pairs.undated()), expected, atol=1e-5)


def test_update_keeps_what_was_learned_of_each_day():
    train, test = with_effect("mood")
    fresh = (train.users <= 50) | (train.times > START + 690 * DAY)
    old, others = TemporalMF(n_factors=16).fit(train.subset(~fresh)), test.subset(test.users > 50)
    assert rmse(old.update(train, fresh), others) < rmse(old, others) + 0.002


def test_user_days_number_each_day_of_each_user():
    times = np.where(TRAIN.items % 7 == 0, NO_TIME, (TRAIN.times - START) // 50 - 5 * DAY)
    ratings = Ratings.build(replace(TRAIN.pairs, times=times), TRAIN.values, TRAIN.n_users, TRAIN.n_items)
    keys = np.column_stack([ratings.users, np.where(ratings.times == NO_TIME, NO_DAY, ratings.times // DAY)])
    expected, slots = np.unique(keys, axis=0, return_inverse=True)
    days = UserDays().fit(ratings)
    np.testing.assert_array_equal(np.column_stack([days.user_of_each_slot(), days.days_]), expected)
    np.testing.assert_array_equal(days.slot_of_each_row(), slots)
    np.testing.assert_array_equal(days.find(ratings.users, keys[:, 1].astype(np.int32)), slots)

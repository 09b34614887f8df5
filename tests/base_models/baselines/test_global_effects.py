from dataclasses import replace

import numpy as np
import pytest
from model_suite import TEST, TRAIN, ModelSuite
from planted import START, hold_out, planted_ratings, rmse

from base_models import Baseline, Pairs, Ratings
from base_models.baselines.global_effects import GlobalEffects
from base_models.core.threads import thread_budget


class TestGlobalEffects(ModelSuite):
    model = GlobalEffects()
    max_rmse = 0.9


def test_learns_each_users_drift_and_does_not_extrapolate_it():
    plain = planted_ratings()
    slopes = np.random.default_rng(1).normal(size=plain.n_users)
    drift = slopes[plain.users] * 3 * (np.sqrt((plain.times - START) / (730 * 86_400)) - 2 / 3)
    train, test = hold_out(plain.with_values(plain.values + drift.astype(np.float32)))
    model = GlobalEffects().fit(train)
    assert rmse(model, test) < rmse(Baseline().fit(train), test) - 0.15
    last, later = (replace(test.pairs, times=np.full(len(test), train.time_span[1] + t)) for t in (0, 10**9))
    np.testing.assert_array_equal(model.predict(later), model.predict(last))


def test_estimates_the_shrinkage_of_planted_item_means():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((200, 2000)) < 0.2)
    values = 0.5 * rng.normal(size=2000)[items] + rng.normal(size=len(items))
    ratings = Ratings.build(Pairs.of(users + 1, items + 1), values, 201, 2001)
    models = []
    for n_threads in 1, 3:
        with thread_budget(n_threads):
            models.append(GlobalEffects().fit(ratings))
    assert models[0].regs_[0] == pytest.approx(1 / 0.5**2, rel=0.35)
    np.testing.assert_array_equal(*(model.predict(ratings.pairs) for model in models))


def test_a_replaced_rating_leaves_no_trace():
    fresh = TRAIN.users == 1
    changed = TRAIN.with_values(np.where(fresh, -TRAIN.values, TRAIN.values))
    updated = GlobalEffects().fit(TRAIN).update(changed, fresh)
    np.testing.assert_array_equal(
        updated.predict(TEST.pairs), GlobalEffects().fit(changed).predict(TEST.pairs)
    )

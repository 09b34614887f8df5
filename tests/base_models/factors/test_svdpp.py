"""The two models that describe a user by the items rated."""

import numpy as np
import pytest
from model_suite import TRAIN, ModelSuite
from planted import hold_out, rmse

from base_models import Baseline, Pairs, Ratings
from base_models.factors.biased_mf import BiasedMF
from base_models.factors.nsvd import NSVD
from base_models.factors.svdpp import SVDpp


class TestSVDpp(ModelSuite):
    model = SVDpp()
    max_rmse = 0.56


class TestNSVD(ModelSuite):
    model = NSVD()
    max_rmse = 0.58


@pytest.mark.parametrize("kind", [SVDpp, NSVD])
def test_learns_taste_from_the_choice_of_items(kind):
    rng = np.random.default_rng(0)
    taste, appeal = rng.choice([-1, 1], (2000, 1)), rng.choice([-1, 1], 60)
    users, items = np.nonzero(
        rng.random((2000, 60)) < np.where(taste == appeal, 0.2, 0.01) + 0.3 * (np.arange(60) < 10)
    )
    values = 0.6 * taste[users, 0] * (items % 2 * 2 - 1) + 0.8 * rng.normal(size=len(users))
    train, test = hold_out(Ratings.build(Pairs.of(users + 1, items + 1), values, 2001, 61))
    assert rmse(kind().fit(train), test) < rmse(BiasedMF().fit(train), test) - 0.01


def test_nsvd_users_are_nothing_but_their_ratings():
    model = NSVD(n_factors=20).fit(TRAIN)
    y, w = np.hstack(model.implicit_[:, :, :16]), np.hstack(model.implicit_[:, :, 16:])
    residuals = TRAIN.values - Baseline().fit(TRAIN).predict(TRAIN.pairs)
    for user in 1, 300:
        rows = TRAIN.users == user
        summed = y[TRAIN.items[rows]].sum(axis=0) + 0.5 * residuals[rows] @ w[TRAIN.items[rows]]
        np.testing.assert_allclose(model.user_factors_[user], summed / np.sqrt(rows.sum()), atol=1e-5)

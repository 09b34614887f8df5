import numpy as np
import pytest
from model_suite import TEST, TRAIN, ModelSuite
from planted import hold_out, planted_ratings, rmse

from base_models import Baseline
from base_models.core.errors import BlendError
from base_models.factors.biased_mf import BiasedMF
from base_models.neighbours.knn import ItemKNN
from base_models.neighbours.residual_knn import ResidualKNN


class TestResidualKNN(ModelSuite):
    model = ResidualKNN(base=BiasedMF(n_factors=8))
    max_rmse = 0.65


def test_on_the_baseline_it_is_item_knn():
    model = ResidualKNN(base=Baseline())
    settings = {name: value for name, value in model.settings().items() if name != "base"}
    expected = ItemKNN(**settings).fit(TRAIN).predict(TEST.pairs)
    np.testing.assert_allclose(model.fit(TRAIN).predict(TEST.pairs), expected, atol=2e-3)


def test_restores_what_only_twin_items_share():
    plain = planted_ratings(density=0.7)
    shared = 0.7 * np.random.default_rng(0).normal(size=(plain.n_users, plain.n_items))
    train, test = hold_out(
        plain.with_values(plain.values + shared[plain.users, plain.items // 2].astype("f"))
    )
    model = ResidualKNN(base=BiasedMF(n_factors=3)).fit(train)
    assert rmse(model, test) < rmse(model.base_, test) - 0.03
    forecast = model.forecast(test.pairs)
    uncorrected = forecast.values - forecast.signals["correction"]
    np.testing.assert_allclose(uncorrected, model.base_.predict(test.pairs), atol=1e-6)


def test_the_base_is_copied_and_seeded_by_the_model():
    base = BiasedMF(n_factors=4)
    first, second = (ResidualKNN(base=base, random_state=seed).fit(TRAIN) for seed in (1, 2))
    assert first.base_.random_state != second.base_.random_state
    assert not base.learned()


def test_errors_follow_their_rows_through_an_update():
    fresh = (TRAIN.users % 7 == 0) & (TRAIN.items % 2 == 0)
    model = ResidualKNN(base=Baseline(method="global_mean")).fit(TRAIN.subset(~fresh)).update(TRAIN, fresh)
    np.testing.assert_allclose(model.errors_, TRAIN.values - model.base_.mean_, atol=0.02)


def test_the_base_must_be_a_model():
    with pytest.raises(BlendError, match="base"):
        ResidualKNN(base=3)

"""Training for another metric than RMSE."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import blend
from base_models import Baseline, BiasedMF


def trained(ratings, **options):
    return blend.Blend([Baseline(), BiasedMF(n_factors=4)], "linear", cache=False, **options).fit(ratings)


@pytest.fixture(scope="module")
def likes(generated):
    return [each.with_columns((pl.col("rating") >= 4).cast(pl.Int8)) for each in generated]


def test_mae_is_lower_when_asked_for_and_decides_a_comparison(generated, tmp_path):
    train, test = generated
    usual, median = trained(train), trained(train, metric="mae")
    assert median.evaluate(test)["mae"] < 0.98 * usual.evaluate(test)["mae"]
    assert median.leaderboard_["mae"].is_sorted()
    assert blend.compare(usual, median, test)["metric"] == "mae"
    assert (
        blend.compare(usual, median, test)["verdict"]
        == blend.compare(median, usual, test)["verdict"]
        == "better"
    )
    median.save(tmp_path / "saved")
    np.testing.assert_array_equal(
        blend.load(tmp_path / "saved").fit(train).predict(test), median.predict(test)
    )


def test_likes_are_stacked_for_log_loss_by_default(likes, tmp_path):
    train, test = likes
    model = trained(train)
    chances = model.predict(test)
    assert 0 < chances.min() < chances.max() < 1
    assert model.evaluate(test)["logloss"] == pytest.approx(log_loss(test["rating"], chances))
    assert log_loss(test["rating"], chances) < log_loss(
        test["rating"], trained(train, metric="rmse").predict(test)
    )
    model.report(tmp_path / "page.html")
    assert "log loss" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert len(model.recommend([1], n=3)) == 3


@pytest.mark.parametrize(("metric", "message"), [("logloss", "two classes"), ("mape", "mae")])
def test_a_metric_that_does_not_suit_is_refused(generated, metric, message):
    with pytest.raises(blend.BlendError, match=message):
        trained(generated[0], metric=metric)

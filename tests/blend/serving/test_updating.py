from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
import polars as pl
import pytest

import blend
from base_models import Baseline, TemporalMF

YEAR = 365 * 86_400


@pytest.fixture(scope="module")
def trained(generated):
    return blend.Blend([TemporalMF(n_epochs=4), Baseline()], "linear", "future", cache=False).fit(
        generated[0]
    )


@pytest.fixture
def model(trained):
    return copy(trained)


def test_one_stray_value_is_refused_or_skipped(model, trained, generated):
    new = (
        generated[1]
        .head(100)
        .with_columns(rating=pl.when(pl.int_range(100) == 7).then(99).otherwise("rating"))
    )
    with pytest.raises(blend.BlendError, match="--unrated 99"):
        model.update(new)
    assert model.fitted is trained.fitted
    model.update(new, columns=blend.Columns(unrated=99))
    assert (model.fitted.ensemble.scale.high, model.fitted.data["ratings"]) == (5, 8099)


@pytest.mark.parametrize("ahead", [7 * 86_400, YEAR, 90 * YEAR])
def test_one_row_dated_ahead_moves_no_one_else(model, generated, ahead):
    end = generated[0]["timestamp"].max()
    queries = generated[1].filter(pl.col("user") != 1, pl.col("item") != 1).with_columns(timestamp=end + 3600)
    row = pl.DataFrame({"user": [1], "item": [1], "rating": [4], "timestamp": [end]})
    expected = copy(model).update(row).predict(queries)
    model.update(row.with_columns(pl.col("timestamp") + ahead))
    np.testing.assert_allclose(model.predict(queries), expected, atol=2e-3)


@pytest.mark.parametrize("ahead", [YEAR, 90 * YEAR])
def test_a_row_dated_far_ahead_can_be_corrected(model, generated, ahead):
    end = generated[0]["timestamp"].max()
    right = pl.DataFrame({"user": [9001], "item": [1], "rating": [1], "timestamp": [end]})
    model.update(right.with_columns(pl.col("timestamp") + ahead, rating=5)).update(right)
    ensemble = model.fitted.ensemble
    assert ensemble.history.times[-1] == end
    assert ensemble.scale.restore(ensemble.history.values[-1:]) == pytest.approx([1], abs=1e-5)


def test_threads_that_update_one_blend_lose_nothing(model):
    visitors = [pl.DataFrame({"user": 9000 + n, "item": [1, 2, 3], "rating": 4}) for n in range(8)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(model.update, visitors))
    assert model.predict_table(pl.concat(visitors), explain=True)["user_support"].to_list() == [3] * 24

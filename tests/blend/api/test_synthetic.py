import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from base_models.core.errors import BlendError
from base_models.core.ratings import DAY
from base_models.core.threads import thread_budget
from blend.api.synthetic import generate_ratings


@given(st.integers(1, 40), st.integers(1, 300), st.floats(0, 1), st.integers(0, 9))
def test_any_possible_shape_is_met_exactly(n_users, n_items, fullness, seed):
    fewest = max(n_users, n_items)
    n_ratings = fewest + round(fullness**3 * (n_users * n_items - fewest))
    table = generate_ratings(n_ratings, n_users, n_items, n_days=30, seed=seed)
    assert len(table) == table.select("user", "item").n_unique() == n_ratings
    assert set(table["user"]) == set(range(1, n_users + 1))
    assert set(table["item"]) == set(range(1, n_items + 1))
    assert set(table["rating"]) <= {1, 2, 3, 4, 5}
    assert np.ptp(table["timestamp"].to_numpy()) < 30 * DAY


@given(st.integers(1, 3000), st.sampled_from([{}, {"n_users": 1}, {"n_items": 1}]))
def test_sizes_left_out_always_fit(n_ratings, sizes):
    assert generate_ratings(n_ratings, **sizes).select("user", "item").n_unique() == n_ratings


def test_the_seed_alone_decides_the_data():
    with thread_budget(1):
        serial = generate_ratings(140_000)
    with thread_budget(3):
        assert serial.equals(generate_ratings(140_000))
    assert not generate_ratings(100).equals(generate_ratings(100, seed=1))


def test_counts_are_heavy_tailed_and_rows_are_shuffled():
    table = generate_ratings(100_000)
    assert table.columns == ["user", "item", "rating", "timestamp"]
    for side in "user", "item":
        counts = table.group_by(side).len()["len"]
        assert counts.max() > 8 * counts.median()
    assert table.select((pl.col("user").diff() == 0).mean()).item() < 0.01
    assert 3.3 < table["rating"].mean() < 3.8
    assert 0.95 < table["rating"].std() < 1.2


@pytest.mark.parametrize("sizes", [(0,), (10, 0), (10, 3, 3), (10, 11, 2)])
def test_impossible_shapes_are_refused(sizes):
    with pytest.raises(BlendError, match="ratings"):
        generate_ratings(*sizes)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import planted_ratings

from base_models import NO_TIME, Pairs, Ratings
from base_models.core.errors import BlendError

TIMES = st.sampled_from([NO_TIME, -86_400, 0, 1, 1_500_000_000, 2**40])
ROWS = st.lists(st.tuples(st.integers(1, 4), st.integers(1, 8), TIMES), max_size=60)


@given(ROWS)
def test_build_keeps_the_newest_of_each_pair_in_order(rows):
    newest = {}
    for number, (user, item, time) in enumerate(rows):
        newest[user, item] = max(newest.get((user, item), (NO_TIME, -1)), (time, number))
    expected = sorted((user, time, item, number) for (user, item), (time, number) in newest.items())

    columns = np.array(rows, np.int64).reshape(-1, 3).T
    ratings = Ratings.build(Pairs.of(*columns), np.arange(len(rows)), n_users=6, n_items=9)
    assert list(zip(ratings.users, ratings.times, ratings.items, ratings.values, strict=True)) == expected


def test_build_restores_shuffled_rows_across_blocks():
    ratings = planted_ratings(1500, 300)
    rows = np.random.default_rng(0).permutation(len(ratings))
    again = Ratings.build(ratings.pairs.take(rows), ratings.values[rows], ratings.n_users, np.int32(302))
    for column in "users", "items", "values", "times":
        np.testing.assert_array_equal(getattr(again, column), getattr(ratings, column))


def test_by_item_is_a_stable_sort():
    ratings = planted_ratings()
    order = np.argsort(ratings.items, kind="stable")
    starts, users, values = ratings.by_item
    np.testing.assert_array_equal(np.diff(starts), np.bincount(ratings.items, minlength=ratings.n_items))
    np.testing.assert_array_equal(users, ratings.users[order])
    np.testing.assert_array_equal(values, ratings.values[order])


@pytest.mark.parametrize("user", [0, -1, 3])
def test_codes_out_of_range_are_refused(user):
    with pytest.raises(ValueError, match="must lie in"):
        Ratings.build(Pairs.of([user], [1]), [0.0], 3, 3)


def test_times_too_far_apart_to_be_dates_are_refused():
    with pytest.raises(BlendError, match="too long"):
        Ratings.build(Pairs.of([1, 1], [1, 2], [0, 2**62]), [0.0, 0.0], 3, 3)

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import START, planted_ratings

from base_models import NO_TIME, Pairs, Ratings
from base_models.core.errors import BlendError
from blend.ensemble.history import find_rows, last_times, merge
from blend.training.folds import default_scheme, make_folds, scheme_like

RATINGS = planted_ratings()
UNDATED = replace(RATINGS, times=np.full(len(RATINGS), NO_TIME))
SCHEMES = ["random", "latest", "future"]


@given(st.sampled_from(SCHEMES), st.integers(0, 1000), st.integers(2, 12), st.sampled_from([300, 10**6]))
def test_no_row_is_both_fitted_and_held_out_or_held_out_twice(scheme, seed, n_folds, held_out_rows):
    folds = make_folds(RATINGS, scheme, n_folds, held_out_rows, seed)
    for fold in folds:
        assert not fold.fit[fold.held].any()
        assert not fold.fit[fold.backdated].any()
        assert not set(fold.held) & set(fold.backdated)
    held = np.concatenate([fold.held for fold in folds])
    assert len(set(held)) == len(held)


def test_random_is_k_fold_on_small_data_and_fewer_folds_on_large():
    folds = make_folds(RATINGS, "random", 10, 200_000, 0)
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(len(RATINGS)))
    assert len(make_folds(RATINGS, "random", 10, len(RATINGS) // 5, 0)) == 2
    assert [len(fold.held) for fold in make_folds(RATINGS, "random", 10, 100, 0)] == [100]


def test_latest_holds_out_what_follows_each_users_fitted_ratings():
    for fold in make_folds(RATINGS, "latest", 10, 200_000, 0):
        held = RATINGS.pairs.take(fold.held)
        assert (held.times >= last_times(RATINGS.subset(fold.fit), held.users)).all()
        assert np.bincount(held.users).max(initial=0) <= 9


def test_latest_does_not_pick_among_simultaneous_ratings_by_item():
    times = START + RATINGS.users.astype(np.int64)
    ratings = Ratings.build(
        replace(RATINGS.pairs, times=times), RATINGS.values, RATINGS.n_users, RATINGS.n_items
    )
    held = make_folds(ratings, "latest", 10, 200_000, 0)[0].held
    assert abs(ratings.items[held].mean() - ratings.items.mean()) < 4


def test_future_holds_out_what_follows_every_fitted_rating():
    folds = make_folds(RATINGS, "future", 10, 200_000, 0)
    assert [len(fold.held) > 0 for fold in folds] == [True] * 3 + [False] * 7
    for fold in folds[:3]:
        assert RATINGS.times[fold.held].min() > RATINGS.times[fold.fit].max()


def test_the_default_scheme_follows_the_timestamps():
    assert (default_scheme(RATINGS), default_scheme(UNDATED)) == ("latest", "random")
    with pytest.raises(BlendError, match=r"needs varied timestamps"):
        make_folds(UNDATED, "future", 10, 1000, 0)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_queries_cut_by_a_scheme_are_recognised(scheme):
    fold = make_folds(RATINGS, scheme, 10, 200_000, 0)[0]
    assert scheme_like(RATINGS.subset(fold.fit), RATINGS.pairs.take(fold.held)) == scheme


def test_undated_queries_are_told_by_their_share_of_new_users():
    assert scheme_like(RATINGS, Pairs.of([1, 2, 3], [1, 1, 1])) == "random"
    assert scheme_like(RATINGS, Pairs.of([0, 0, 3], [1, 1, 1])) == "future"


rows = st.dictionaries(
    st.tuples(st.integers(1, 4), st.integers(1, 4)),
    st.tuples(st.integers(1, 3), st.sampled_from([NO_TIME, START, START + 1])),
    min_size=1,
)


def as_ratings(table):
    (users, items), (values, times) = zip(*table, strict=True), zip(*table.values(), strict=True)
    return Ratings.build(Pairs.of(users, items, times), values, 5, 5)


@given(rows, rows)
def test_merging_keeps_the_newest_and_is_idempotent(old, new):
    merged, fresh = merge(as_ratings(old), as_ratings(new), 2_000_000_000)
    expected = dict(old)
    for pair, (value, time) in new.items():
        if pair not in old or time >= old[pair][1] or (time == NO_TIME and value != old[pair][0]):
            expected[pair] = value, time
    pairs = list(zip(merged.users.tolist(), merged.items.tolist(), strict=True))
    assert dict(zip(pairs, zip(merged.values, merged.times, strict=True), strict=True)) == expected
    assert fresh.tolist() == [old.get(pair) != expected[pair] for pair in pairs]
    assert not merge(merged, as_ratings(new), 2_000_000_000)[1].any()
    assert find_rows(merged, merged.pairs).tolist() == list(range(len(merged)))
    assert find_rows(merged, Pairs.of([0, 9, 1], [1, 1, 9])).tolist() == [-1] * 3

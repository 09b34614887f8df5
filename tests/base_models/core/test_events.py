import pickle
from dataclasses import replace

import numpy as np
import pytest
from planted_events import planted_events, undated

from base_models import NO_TIME, Events, Pairs
from base_models.core import flatten, restore
from blend.runners.packing import pack
from blend.storage.cache import fingerprint

NAN = np.nan
EVENTS = planted_events()


def build(rows, n_codes=5):
    users, items, values, times = zip(*rows, strict=True)
    return Events.build(Pairs.of(users, items, times), values, n_codes, n_codes)


def rows_of(events):
    columns = events.users, events.items, np.nan_to_num(events.values, nan=-1), events.times, events.counts
    return list(zip(*(column.tolist() for column in columns), strict=True))


def test_repeats_are_counted_and_keep_the_newest_time_and_rating():
    rows = [(2, 1, NAN, 30), (2, 1, 2, 20), (2, 1, 5, 10), (2, 3, NAN, 25), (1, 4, 1, 7), (1, 4, 3, 7)]
    expected = [(1, 4, 3, 7, 2), (2, 3, -1, 25, 1), (2, 1, 2, 30, 3)]
    assert rows_of(build(rows)) == rows_of(build(rows[::-1])) == expected


def test_events_of_one_time_are_in_no_order_of_id_or_row():
    users, items = np.divmod(np.random.default_rng(0).permutation(2000), 10)
    events = Events.build(Pairs.of(users + 1, items + 1), np.full(2000, NAN), 201, 11)
    assert np.bincount(events.items[9::10])[1:].min() > 8
    assert rows_of(undated(events)) == rows_of(events)
    assert not events.is_ordered
    assert EVENTS.is_ordered


@pytest.mark.parametrize(
    "new, expected",
    [
        ((1, 1, NAN, 30), (1, 1, 4, 30, 3)),
        ((1, 1, 2, 30), (1, 1, 2, 30, 3)),
        ((1, 1, 2, 20), (1, 1, 2, 20, 2)),
        ((1, 1, 2, 5), (1, 1, 4, 20, 2)),
        ((1, 1, 2, NO_TIME), (1, 1, 2, 20, 2)),
    ],
)
def test_merging_twice_changes_nothing_more(new, expected):
    known, later = build([(1, 1, 3, 10), (1, 1, 4, 20)]), build([new, (6, 7, NAN, 40)], 8)
    merged = known.merged(later)
    assert rows_of(merged) == rows_of(merged.merged(later)) == [expected, (6, 7, -1, 40, 1)]
    assert (merged.n_users, merged.n_items) == (8, 8)


def test_merging_gives_new_codes_empty_attributes():
    merged = EVENTS.merged(build([(500, 500, NAN, 1)], 501))
    assert merged.user_features.shape[0] == merged.item_features.shape[0] == 501
    assert EVENTS.user_features.shape[0] == EVENTS.n_users


def test_counts_survive_saving_packing_and_subsets():
    for copy in restore(flatten(EVENTS)), pickle.loads(pack(EVENTS)), EVENTS.subset(EVENTS.users > 0):
        assert type(copy) is Events
        assert fingerprint(copy) == fingerprint(EVENTS)
    assert fingerprint(replace(EVENTS, counts=EVENTS.counts + 1)) != fingerprint(EVENTS)


def test_a_hit_is_in_the_top_quarter_or_unrated():
    values = np.array([1, 3.5, 4, NAN], np.float32)
    assert EVENTS.likes(values).tolist() == [False, False, True, True]
    assert build([(1, 1, 7, 0), (1, 2, 7, 0)]).likes(values).all()


def test_histories_can_be_cut_short():
    histories = build([(1, 2, NAN, 1), (1, 3, NAN, 2), (3, 4, NAN, 1)]).histories(np.array([3, 0, 1]))
    assert (histories.items.tolist(), histories.steps_back.tolist()) == ([4, 2, 3], [0, 1, 0])
    assert histories.take(np.array([2, 2]), np.array([1, 2])).items.tolist() == [2, 2, 3]

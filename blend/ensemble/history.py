"""Finding pairs in a rating history, and merging new ratings into it."""

from dataclasses import replace

import numpy as np

from base_models.core import (
    DAY,
    NO_TIME,
    Codes,
    Longs,
    Mask,
    Pairs,
    Ratings,
    allocating_kernel,
    count_codes,
    group_rows,
    offsets,
)
from base_models.core.events import padded

_FEWEST_LAST = 5
_SLIP = 30 * DAY


def last_times(ratings: Ratings, users: Codes) -> Longs:
    """The time of each user's newest rating, or `NO_TIME`."""
    newest = ratings.times.take(ratings.by_user.starts.take(users + 1) - 1)
    return np.where(ratings.user_counts.take(users) > 0, newest, NO_TIME)


def time_span_of(ratings: Ratings) -> tuple[int, int] | None:
    """The first time and the end, which leaves out the newest few ratings: their dates may be slips."""
    if ratings.time_span is None:
        return None
    times = ratings.times[:: len(ratings) // 1_000_000 + 1]
    times = np.sort(times[times != NO_TIME])
    ends = times[-max(len(times) // 1000, _FEWEST_LAST) :]
    return ratings.time_span[0], int(ends[0]) if len(ends) else ratings.time_span[1]


def find_rows(history: Ratings, pairs: Pairs) -> Longs:
    """The row of each pair in `history`, or -1. Codes may lie past the history's own."""
    n_users = max(history.n_users, int(pairs.users.max(initial=0)) + 1)
    by_user = group_rows(pairs.users, offsets(count_codes(pairs.users, n_users)))
    return _find(by_user, pairs.users, pairs.items, history.by_user.starts, history.items, history.n_items)


def merge(history: Ratings, new: Ratings, end: int) -> tuple[Ratings, Mask]:
    """The history with `new` added, and which of its rows are fresh.

    A new rating replaces the known one for its pair, unless it is dated earlier or says nothing new.
    A known date far past `end`, that of the ratings, is taken for a slip, which any change corrects.
    """
    rows = find_rows(history, new.pairs)
    known = history if len(history) else new  # Then no row was found, and any values will do.
    undated, known_time = new.times == NO_TIME, known.times[rows]
    differs = new.values != known.values[rows]
    slipped = known_time > end + _SLIP
    changed = np.where(
        slipped, differs | (new.times != known_time), differs & (undated | (new.times == known_time))
    )
    wins = (rows < 0) | (new.times > known_time) | changed
    kept = np.ones(len(history), bool)
    kept[rows[wins & (rows >= 0)]] = False
    users, items, times, values = (
        np.concatenate([getattr(history, column)[kept], getattr(new, column)[wins]])
        for column in ("users", "items", "times", "values")
    )
    merged = Ratings.build(Pairs(users, items, times), values, new.n_users, new.n_items)
    fresh = np.zeros(len(merged), bool)
    fresh[find_rows(merged, new.pairs.take(wins))] = True
    return replace(
        merged,
        user_features=padded(history.user_features, new.n_users),
        item_features=padded(history.item_features, new.n_items),
        unrated=padded(history.unrated, new.n_users, new.n_items),
        whole=history.whole,
    ), fresh


@allocating_kernel
def _find(by_user: Codes, users: Codes, items: Codes, starts: Longs, rated: Codes, n_items: int) -> Longs:
    rows = np.full(len(users), -1)
    row_of_item = np.full(n_items, -1)
    current = -1
    for query in by_user:
        user, item = users[query], items[query]
        if user >= len(starts) - 1 or item >= n_items:
            continue
        if user != current:
            current = user
            for row in range(starts[user], starts[user + 1]):
                row_of_item[rated[row]] = row
        if row_of_item[item] >= starts[user]:  # Users come in order, so earlier users' rows are lower.
            rows[query] = row_of_item[item]
    return rows

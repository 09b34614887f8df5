"""For each query, the k ratings of its user that weigh most. With the sides exchanged, those of its item."""

from typing import NamedTuple

import numpy as np

from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import inlined, kernel
from base_models.core.ratings import NO_TIME, Groups
from base_models.neighbours.similarity import Levels

_STRIDE = 32
"""A loop over a multiple of this is all vector instructions, and ends where the processor expects."""


class Lists(NamedTuple):
    """Every item's neighbours, most similar first."""

    starts: Codes
    neighbors: Codes
    levels: Levels
    weight_of_level: Floats


class TimeDecay(NamedTuple):
    """A rating made dt seconds from the query has its weight multiplied by 1 + boost * `closeness`."""

    times: Longs
    rows: Codes
    """The row of `times` for each entry of the groups. Empty if they line up."""
    rates: Floats
    boost: float


class Nearest(NamedTuple):
    """A row per query, of which the first `counts[query]` columns are filled, most similar first."""

    counts: Codes
    items: Codes
    entries: Codes
    """Where in the groups each rating is. Like `items` it is 0 when unfilled, so it can index arrays."""
    levels: Levels
    weights: Floats
    times: Longs
    """`NO_TIME` throughout where time plays no part in the query."""


def find_nearest(
    users: Codes, items: Codes, times: Longs, by_user: Groups, lists: Lists, decay: TimeDecay, k: int
) -> Nearest:
    """The neighbourhoods of the queries. It is fastest when each user's queries are adjacent."""
    shape = len(users), k
    nearest = Nearest(
        counts=np.empty(len(users), np.int32),
        items=np.zeros(shape, np.int32),
        entries=np.zeros(shape, np.int32),
        levels=np.empty(shape, np.uint8),
        weights=np.empty(shape, np.float32),
        times=np.empty(shape, np.int64),
    )
    room = len(lists.starts) + _STRIDE
    (hits, hit_times), (weights, gaps, close) = np.empty((2, room), np.int64), np.zeros((3, room), np.float32)
    scratch = np.zeros(room, np.int32), hits, hit_times, weights, gaps, close, weights.view(np.int32)
    _find(users, items, times, by_user, lists, decay, nearest, *scratch)
    return nearest


@inlined
def seconds_apart(first: int, second: int) -> np.float32:
    """A missing date is remote from every time, another missing date included."""
    return np.float32(1e30) if first == NO_TIME or second == NO_TIME else np.float32(abs(first - second))


@inlined
def closeness(gaps: Floats, n: int, rates: Floats, out: Floats) -> None:
    """The mean over the rates of 1 / (1 + gap * rate), for the first n gaps."""
    share = np.float32(1 / len(rates))
    for position in range(n):
        out[position] = 0
    for rate in rates:
        for position in range(n):
            out[position] += share / (np.float32(1) + gaps[position] * rate)


@inlined
def _threshold(bits: Codes, n: int, n_padded: int, k: int) -> int:
    """What k or more of the first n reach and at most k exceed. Positive floats sort as their bits.

    Zeros follow them up to `n_padded`.
    """
    low, high = 0x7F800000, 0
    for position in range(n):
        low, high = min(low, bits[position]), max(high, bits[position] + 1)
    while high - low > 1:
        middle, reached = np.int32((low + high) >> 1), np.int32(0)
        for position in range(n_padded):
            reached = np.int32(reached + (bits[position] >= middle))
        if reached == k:
            low = int(middle)
            break
        low, high = (int(middle), high) if reached > k else (low, int(middle))
    return low


@kernel
def _find(
    users: Codes,
    items: Codes,
    times: Longs,
    by_user: Groups,
    lists: Lists,
    decay: TimeDecay,
    nearest: Nearest,
    entry_of: Codes,
    hits: Longs,
    hit_times: Longs,
    weights: Floats,
    gaps: Floats,
    close: Floats,
    bits: Codes,
) -> None:
    """The arrays from `entry_of` on are scratch space, and `bits` is a view of `weights`."""
    k, neighbors = nearest.items.shape[1], lists.neighbors
    for query, user in enumerate(users):
        # `entry_of` holds one more than the entry, and is never cleared: only this user's range counts.
        first, n_rated = by_user.starts[user], by_user.starts[user + 1] - by_user.starts[user]
        if query == 0 or user != users[query - 1]:
            for entry in range(first, first + n_rated):
                entry_of[np.uint32(by_user.others[entry])] = entry + 1
        dated = decay.boost > 0 and times[query] != NO_TIME
        n_hits, wanted = 0, n_rated if dated else min(k, n_rated)
        link, end = lists.starts[items[query]], lists.starts[items[query] + 1]
        while link < end and n_hits < wanted:
            for position in range(np.uint64(link), np.uint64(min(link + _STRIDE, end))):
                hits[np.uint64(n_hits)] = position
                offset = entry_of[np.uint32(neighbors[position])] - 1 - first
                n_hits += bool(np.uint64(offset) < np.uint64(n_rated))
            link += _STRIDE
        n_hits = min(n_hits, wanted)
        n_padded = n_hits + -n_hits % _STRIDE

        for hit in range(n_hits):
            at = np.uint64(hits[hit])
            weights[hit], hit_times[hit] = lists.weight_of_level[lists.levels[at]], NO_TIME
            if dated:
                rating = np.uint32(entry_of[np.uint32(neighbors[at])] - 1)
                hit_times[hit] = decay.times[np.uint32(decay.rows[rating]) if len(decay.rows) else rating]
                gaps[hit] = seconds_apart(times[query], hit_times[hit])
        if dated:
            for n in range(_STRIDE):
                weights[np.uint64(n_hits + n)] = 0
            closeness(gaps, n_padded, decay.rates, close)
            for hit in range(n_padded):
                weights[hit] *= np.float32(1) + np.float32(decay.boost) * close[hit]

        if n_hits > k:
            threshold, n_ties, n_kept = _threshold(bits, n_hits, n_padded, k), k, 0
            for hit in range(n_padded):
                n_ties -= bits[hit] > threshold
            for hit in range(n_hits):
                tied = (bits[hit] == threshold) & (n_ties > 0)
                kept = (bits[hit] > threshold) | tied
                at = np.uint64(n_kept)
                hits[at], weights[at], hit_times[at] = hits[hit], weights[hit], hit_times[hit]
                n_kept, n_ties = n_kept + kept, n_ties - tied
        nearest.counts[query] = min(n_hits, k)
        for hit in range(min(n_hits, k)):
            at = np.uint64(hits[hit])
            item = nearest.items[query, hit] = neighbors[at]
            nearest.levels[query, hit], nearest.weights[query, hit] = lists.levels[at], weights[hit]
            nearest.entries[query, hit] = entry_of[np.uint32(item)] - 1
            nearest.times[query, hit] = hit_times[hit]

"""For each query, the k ratings of its user that weigh most. With the sides exchanged, those of its item."""

from typing import NamedTuple

import numpy as np

from base_models.arrays import Codes, Floats, Longs
from base_models.compiled import inlined, kernel
from base_models.ratings import NO_TIME
from base_models.similarity import Levels, Residuals, residual


class Lists(NamedTuple):
    """Every item's neighbours, most similar first."""

    starts: Codes
    neighbors: Codes
    levels: Levels
    weight_of_level: Floats


class Clock(NamedTuple):
    """A rating made dt seconds from the query weighs 1 + boost * mean of 1 / (1 + dt * rate) times more."""

    times: Longs
    rows: Codes
    """The row of `times` for each entry of the groups. Empty if they line up."""
    rates: Floats
    boost: float


class Nearest(NamedTuple):
    """A row per query, of which the first `counts[query]` columns are filled, most similar first."""

    counts: Codes
    items: Codes
    levels: Levels
    weights: Floats
    residuals: Floats
    times: Longs


def find_nearest(
    users: Codes, items: Codes, times: Longs, by_user: Residuals, lists: Lists, clock: Clock, k: int
) -> Nearest:
    """The neighbourhoods of the queries. It is fastest when each user's queries are adjacent."""
    columns = np.int32, np.uint8, np.float32, np.float32, np.int64
    nearest = Nearest(np.empty(len(users), np.int32), *(np.empty((len(users), k), t) for t in columns))  # type: ignore[arg-type]
    entry_of = np.zeros(len(by_user.other_bias), np.int32)
    _find(users, items, times, by_user, lists, clock, entry_of, nearest)
    return nearest


@inlined
def seconds_apart(first: int, second: int) -> np.float32:
    """A missing date is remote from every time, another missing date included."""
    return np.float32(1e30) if first == NO_TIME or second == NO_TIME else np.float32(abs(first - second))


@kernel
def _threshold(weights: Floats, n: int, k: int) -> int:
    """The bits of a weight that at least k of the first n reach and at most k exceed, by bisection."""
    bits, low, high = weights.view(np.int32), 0, 0x7F800000
    while high - low > 1:
        middle, reached = np.int32((low + high) >> 1), np.int32(0)
        for position in range(n):
            reached = np.int32(reached + (bits[position] >= middle))
        if reached == k:
            return int(middle)
        low, high = (int(middle), high) if reached > k else (low, int(middle))
    return low


@kernel
def _find(
    users: Codes,
    items: Codes,
    times: Longs,
    by_user: Residuals,
    lists: Lists,
    clock: Clock,
    entry_of: Codes,
    nearest: Nearest,
) -> None:
    k, room = nearest.items.shape[1], len(entry_of) + 1
    hits, hit_times = np.empty(room, np.int64), np.empty(room, np.int64)
    weights, gaps, boosts = np.empty(room, np.float32), np.empty(room, np.float32), np.empty(room, np.float32)
    bits, neighbors = weights.view(np.int32), lists.neighbors
    for query, user in enumerate(users):
        # `entry_of` holds one more than the entry, and is never cleared: only this user's range counts.
        first, n_rated = by_user.starts[user], by_user.starts[user + 1] - by_user.starts[user]
        if query == 0 or user != users[query - 1]:
            for entry in range(first, first + n_rated):
                entry_of[np.uint32(by_user.others[entry])] = entry + 1
        dated = clock.boost > 0 and times[query] != NO_TIME
        n_hits, wanted = 0, n_rated if dated else min(k, n_rated)
        for position in range(
            np.uint64(lists.starts[items[query]]), np.uint64(lists.starts[items[query] + 1])
        ):
            if n_hits == wanted:
                break
            hits[np.uint64(n_hits)] = position
            n_hits += np.uint64(entry_of[np.uint32(neighbors[position])] - 1 - first) < np.uint64(n_rated)

        for hit in range(n_hits):
            weights[hit], hit_times[hit] = lists.weight_of_level[lists.levels[hits[hit]]], NO_TIME
        if dated:
            for hit in range(n_hits):
                entry = entry_of[neighbors[hits[hit]]] - 1
                hit_times[hit] = clock.times[clock.rows[entry] if len(clock.rows) else entry]
                gaps[hit], boosts[hit] = seconds_apart(times[query], hit_times[hit]), 1
            share = np.float32(clock.boost / len(clock.rates))
            for rate in clock.rates:
                for hit in range(n_hits):
                    boosts[hit] += share / (np.float32(1) + gaps[hit] * rate)
            for hit in range(n_hits):
                weights[hit] *= boosts[hit]

        if n_hits > k:
            threshold, n_ties, n_kept = _threshold(weights, n_hits, k), k, 0
            for hit in range(n_hits):
                n_ties -= bits[hit] > threshold
            for hit in range(n_hits):
                tied = (bits[hit] == threshold) & (n_ties > 0)
                kept = (bits[hit] > threshold) | tied
                hits[n_kept], weights[n_kept], hit_times[n_kept] = hits[hit], weights[hit], hit_times[hit]
                n_kept, n_ties = n_kept + kept, n_ties - tied
        nearest.counts[query] = min(n_hits, k)
        for hit in range(min(n_hits, k)):
            item = nearest.items[query, hit] = neighbors[hits[hit]]
            nearest.levels[query, hit] = lists.levels[hits[hit]]
            nearest.weights[query, hit] = weights[hit]
            nearest.residuals[query, hit] = residual(by_user, user, entry_of[item] - 1)
            nearest.times[query, hit] = hit_times[hit]

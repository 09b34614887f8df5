"""Counting sorts that put ratings in order, in time linear in their number."""

import numpy as np

from base_models.core.arrays import Codes, Doubles, Floats, Longs
from base_models.core.compiled import allocating_kernel, kernel, subroutine
from base_models.core.errors import BlendError
from base_models.core.threads import balanced_blocks, run_blocks

NO_TIME = int(np.iinfo(np.int64).min)
"""The time of a row that has no date."""


def offsets(counts: Longs) -> Longs:
    """Where each group starts, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=starts[1:])
    return starts


def ranges(firsts: Longs, lengths: Longs) -> Longs:
    """`np.arange(first, first + length)` for each pair, end to end."""
    starts = offsets(lengths)
    return np.asarray(np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths))


def count_codes(codes: Codes, n_codes: int) -> Longs:
    """`np.bincount`, without its 64-bit copy of the codes."""
    counts = np.zeros(n_codes, np.int64)
    _count(codes, counts)
    return counts


@kernel
def _count(codes: Codes, counts: Longs) -> None:
    for code in codes:
        counts[code] += 1


@allocating_kernel
def group_rows(codes: Codes, starts: Longs) -> Codes:
    """A stable argsort of `codes`, given the offsets of their groups."""
    rows = np.empty(len(codes), np.int32)
    free = starts.copy()
    for row, code in enumerate(codes):
        rows[free[code]] = row
        free[code] += 1
    return rows


@subroutine
def sort_pairs(keys: Longs | Doubles, ties: Longs) -> None:
    """Sort both in place, by key and then by tie. Shell's sort compiles ten times sooner than numba's own."""
    gap = len(keys)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for last in range(gap, len(keys)):
            key, tie, place = keys[last], ties[last], last
            while place >= gap and (key, tie) < (keys[place - gap], ties[place - gap]):
                keys[place], ties[place] = keys[place - gap], ties[place - gap]
                place -= gap
            keys[place], ties[place] = key, tie


def sort_and_deduplicate(
    users: Codes, items: Codes, values: Floats, times: Longs, n_users: int, n_items: int
) -> tuple[Codes, Codes, Floats, Longs]:
    """The columns ordered by user, time and item, keeping the newest row of each pair."""
    last = int(times.max(initial=NO_TIME))
    origin = int(times.min(where=times != NO_TIME, initial=last)) - 1 if last != NO_TIME else 0
    item_bits = int(n_items).bit_length()
    if max(last - origin, 0).bit_length() + item_bits > 63:
        raise BlendError(f"The times span {last - origin:,} seconds, too long to be dates of ratings.")
    starts = offsets(count_codes(users, n_users))
    keys, sorted_values = _scatter(users, items, values, times, starts, origin, item_bits)
    sorted_users, sorted_items = np.empty_like(users), np.empty_like(items)
    blocks = balanced_blocks(starts, max(65_536, n_items))
    run_blocks(
        _sort_users, blocks, starts, keys, sorted_values, sorted_users, sorted_items, origin, item_bits
    )
    sorted_times = keys  # Decoded in place.
    if sorted_users.all():
        return sorted_users, sorted_items, sorted_values, sorted_times
    keep = sorted_users != 0
    return sorted_users[keep], sorted_items[keep], sorted_values[keep], sorted_times[keep]


@allocating_kernel
def _scatter(
    users: Codes, items: Codes, values: Floats, times: Longs, starts: Longs, origin: int, item_bits: int
) -> tuple[Longs, Floats]:
    """Group by user, packing each row's time and item into one sortable key."""
    keys, grouped = np.empty(len(users), np.int64), np.empty(len(users), np.float32)
    free = starts.copy()
    for row, user in enumerate(users):
        elapsed = 0 if times[row] == NO_TIME else times[row] - origin
        keys[free[user]] = elapsed << item_bits | items[row]
        grouped[free[user]] = values[row]
        free[user] += 1
    return keys, grouped


@allocating_kernel
def _sort_users(
    start: int,
    stop: int,
    starts: Longs,
    keys: Longs,
    values: Floats,
    users: Codes,
    items: Codes,
    origin: int,
    item_bits: int,
) -> None:
    """Sort and unpack each user's keys. The rows that repeats leave over get user 0."""
    item_mask = (1 << item_bits) - 1
    rated_by = np.zeros(item_mask + 1, np.int32)
    position = np.empty(item_mask + 1, np.int64)
    value_of = np.empty(item_mask + 1, np.float32)
    for user in range(start, stop):
        first = end = starts[user]
        for row in range(first, starts[user + 1]):
            key = keys[row]
            item = key & item_mask
            users[row] = 0
            if rated_by[item] != user:
                rated_by[item], position[item] = user, end
                end += 1
            elif key < keys[position[item]]:
                continue
            keys[position[item]], value_of[item] = key, values[row]
        sort_pairs(keys[first:end], position[: end - first])  # No keys tie, and `position` is done with.
        for row in range(first, end):
            item, elapsed = keys[row] & item_mask, keys[row] >> item_bits
            users[row], items[row], values[row] = user, item, value_of[item]
            keys[row] = origin + elapsed if elapsed else NO_TIME


@subroutine
def bisect(values: Longs, low: int, high: int, value: int) -> int:
    """The first position in `low:high` that holds `value` or more."""
    while low < high:
        middle = (low + high) >> 1
        below = values[np.uint64(middle)] < value
        low, high = (middle + 1 if below else low), (high if below else middle)
    return low

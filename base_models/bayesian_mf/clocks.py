"""Clocks: the ways in which the moment of a rating becomes a slot on an axis."""

import math
from enum import IntEnum

import numpy as np

from base_models.arrays import Codes, Longs
from base_models.compiled import kernel
from base_models.ratings import DAY, NO_TIME, Pairs, Ratings
from base_models.threads import even_blocks, run_blocks

UNDATED = -1
SLOT_BITS = 36
_MIDDLE = 1 << (SLOT_BITS - 1)


class Clock(IntEnum):
    TIME = 0
    """Time in ticks of some seconds. The others are on a log scale, with `tick` slots to a doubling."""
    ITEM_AGE = 1
    """Days since the item's first rating."""
    POSITION = 2
    """How many ratings the user had given."""
    SITTING = 3
    """How many ratings the user gave within hours."""
    BURST = 4
    """How many ratings the user gave in the same second."""
    PAUSE = 5


def first_times(ratings: Ratings) -> Longs:
    """When each item was first rated, or a time after all others."""
    return _first_times(ratings.items, ratings.times, ratings.n_items)


def read_clock(clock: int, tick: int, pairs: Pairs, history: Ratings, releases: Longs, fitted: bool) -> Longs:
    """Each pair's slot, or `UNDATED`. `fitted` says that the pairs are rows of `history`."""
    slots = np.empty(len(pairs), np.int64)
    columns = pairs.users, pairs.items, pairs.times, history.by_user.starts, history.times, releases
    run_blocks(_read, even_blocks(len(pairs), 65_536), int(clock), tick, *columns, int(fitted), slots)
    return slots


@kernel
def bisect(values: Longs, low: int, high: int, value: int) -> int:
    """The first position in `low:high` that holds `value` or more."""
    while low < high:
        middle = (low + high) >> 1
        below = values[np.uint64(middle)] < value
        low, high = (middle + 1 if below else low), (high if below else middle)
    return low


@kernel
def _first_times(items: Codes, times: Longs, n_items: int) -> Longs:
    first = np.full(n_items, 1 << 62)
    for row in range(len(items)):
        if times[row] != NO_TIME:
            first[items[row]] = min(first[items[row]], times[row])
    return first


@kernel
def _read(
    start: int,
    stop: int,
    clock: int,
    tick: int,
    users: Codes,
    items: Codes,
    times: Longs,
    starts: Longs,
    history: Longs,
    releases: Longs,
    fitted: int,
    slots: Longs,
) -> None:
    for row in range(start, stop):
        time = times[row]
        if time == NO_TIME:
            slots[row] = UNDATED
            continue
        if clock == Clock.TIME.value:
            slots[row] = _MIDDLE + min(max(time // tick, -_MIDDLE), _MIDDLE - 1)
            continue
        low, high = starts[users[row]], starts[users[row] + 1]
        if clock == Clock.ITEM_AGE.value:
            amount = max(time - releases[items[row]], 0) // DAY
        elif clock == Clock.POSITION.value:
            amount = bisect(history, low, high, time) - low
        elif clock == Clock.PAUSE.value:
            at = bisect(history, low, high, time)
            amount = time - history[at - 1] if at > low and history[at - 1] != NO_TIME else 1 << 30
        else:
            reach = 6 * 3600 if clock == Clock.SITTING.value else 0
            low = bisect(history, low, high, time - reach)
            amount = bisect(history, low, high, time + reach + 1) - low - fitted
        slots[row] = int(tick * math.log2(1 + amount))

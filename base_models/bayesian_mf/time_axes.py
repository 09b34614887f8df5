"""The axes along which time effects vary, and how a rating's time becomes a slot on each."""

import math

import numpy as np

from base_models.core.arrays import Codes, Longs
from base_models.core.compiled import kernel
from base_models.core.grouping import bisect
from base_models.core.ratings import NO_TIME, Pairs, Ratings
from base_models.core.threads import even_blocks, run_blocks

TIME = 0
"""Time, in slots of `tick` seconds. The others are counts on a log scale, `tick` slots to a doubling."""
POSITION = 1
"""How many ratings the user gave earlier."""
SESSION = 2
"""How many other ratings the user gave within six hours."""

UNDATED = -1
_EPOCH_SLOT = 1 << 40
_SESSION_REACH = 6 * 3600


def find_slots(axis: int, tick: int, pairs: Pairs, history: Ratings, fitted: bool) -> Longs:
    """Each pair's slot, or `UNDATED`. `fitted` says that the pairs are rows of `history`."""
    slots = np.empty(len(pairs), np.int64)
    columns = pairs.users, pairs.times, history.by_user.starts, history.times
    run_blocks(_read, even_blocks(len(pairs), 65_536), axis, tick, *columns, int(fitted), slots)
    return slots


@kernel
def count_user_slots(users: Codes, times: Longs, tick: int) -> int:
    """The number of distinct (user, slot) pairs among sorted rows, on the `TIME` axis."""
    count, user, end = 0, -1, 0
    for row in range(len(users)):
        if times[row] != NO_TIME and (users[row] != user or times[row] >= end):
            count, user, end = count + 1, users[row], (times[row] // tick + 1) * tick
    return count


@kernel
def _read(
    start: int,
    stop: int,
    axis: int,
    tick: int,
    users: Codes,
    times: Longs,
    starts: Longs,
    history: Longs,
    fitted: int,
    slots: Longs,
) -> None:
    for row in range(start, stop):
        if times[row] == NO_TIME:
            slots[row] = UNDATED
            continue
        time = min(max(times[row], -_EPOCH_SLOT), _EPOCH_SLOT)
        low, high = starts[users[row]], starts[users[row] + 1]
        if row > start and times[row] == times[row - 1] and users[row] == users[row - 1]:
            slots[row] = slots[row - 1]
        elif axis == TIME:
            slots[row] = _EPOCH_SLOT + time // tick
        else:
            reach = _SESSION_REACH if axis == SESSION else 0
            first = bisect(history, low, high, time - reach)
            amount = bisect(history, first, high, time + reach + 1) - first - fitted if reach else first - low
            slots[row] = int(tick * math.log2(1 + max(amount, 0)))

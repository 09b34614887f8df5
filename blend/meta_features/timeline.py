"""What a user rated around the time of a query. Ratings entered together resemble each other."""

import numpy as np

from base_models import NO_TIME
from base_models.arrays import Codes, Floats, Longs
from base_models.compiled import kernel

_SCALES = {"second": 0.5, "minute": 40.0, "hour": 1500.0, "week": 300_000.0}
_NEARBY = ("weight", "residual", "rating", "deviation", "popularity")
TIMELINE = (
    *(f"{scale}_{name}" for scale in _SCALES for name in _NEARBY),
    *("gap_before", "residual_before", "gap_after", "residual_after"),
    *("moment_low", "moment_high", "rated_before", "share_before", "user_age"),
)
_RATES = tuple(np.float32(1 / seconds) for seconds in _SCALES.values())
_REACH = 24  # Ratings looked at on each side of the query.
_NO_GAP = 20.0  # The log of a gap of fifteen years.


@kernel
def describe_timeline(
    start: int,
    stop: int,
    users: Codes,
    items: Codes,
    times: Longs,
    starts: Longs,
    rated: Codes,
    values: Floats,
    rated_at: Longs,
    user_bias: Floats,
    item_bias: Floats,
    item_log_count: Floats,
    out: Floats,
) -> None:
    """Fill a column of `out` per dated query with `TIMELINE`, weighting by 1 / (1 + gap / scale)^2."""
    one = np.float32(1)
    gaps, residuals, ratings, popularity = np.empty((4, 2 * _REACH), np.float32)
    for query in range(start, stop):
        user, time = users[query], times[query]
        if time == NO_TIME:
            continue
        first, end = starts[user], starts[user + 1]
        first = _first_after(rated_at, first, end, NO_TIME)
        after = _first_after(rated_at, first, end, time)
        moment = _first_after(rated_at, first, after, time - 1)
        middle = (moment + after) // 2
        near, far = max(first, middle - _REACH), min(end, middle + _REACH)
        for k, row in enumerate(range(near, far)):
            gaps[k] = abs(rated_at[row] - time)
            ratings[k] = values[row] - user_bias[user]
            residuals[k] = ratings[k] - item_bias[rated[row]]
            popularity[k] = item_log_count[rated[row]] - item_log_count[items[query]]

        column = 0
        for rate in _RATES:
            total = residual = rating = square = popular = np.float32(0)
            for k in range(far - near):
                weight = one / ((one + gaps[k] * rate) * (one + gaps[k] * rate))
                total += weight
                residual += weight * residuals[k]
                rating += weight * ratings[k]
                square += weight * ratings[k] * ratings[k]
                popular += weight * popularity[k]
            mean = rating / (total + 0.02)
            out[column, query] = np.log(total + 0.02)
            out[column + 1, query] = residual / (total + 1)
            out[column + 2, query] = mean
            out[column + 3, query] = np.sqrt(abs(square / (total + 0.02) - mean * mean))
            out[column + 4, query] = popular / (total + 0.5)
            column += len(_NEARBY)

        for row in (moment - 1, after):
            out[column, query] = _NO_GAP
            if first <= row < end:
                out[column, query] = np.log(abs(rated_at[row] - time))
                out[column + 1, query] = values[row] - user_bias[user] - item_bias[rated[row]]
            column += 2
        if moment < after:
            low = high = values[middle]
            for row in range(max(moment, near), min(after, far)):
                low, high = min(low, values[row]), max(high, values[row])
            out[column, query], out[column + 1, query] = low, high
        out[column + 2, query] = np.log1p(middle - first)
        out[column + 3, query] = (middle - first + 0.5) / (end - first + 1)
        out[column + 4, query] = np.log1p(max(time - rated_at[first], 0)) if first < end else 0


@kernel
def _first_after(times: Longs, low: int, high: int, time: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if times[middle] <= time:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def first_and_last_times(codes: Codes, times: Longs, n_codes: int) -> tuple[Longs, Longs]:
    first, last = np.full(n_codes, NO_TIME), np.full(n_codes, NO_TIME)
    for row, code in enumerate(codes):
        if times[row] != NO_TIME:
            first[code] = times[row] if first[code] == NO_TIME else min(first[code], times[row])
            last[code] = max(last[code], times[row])
    return first, last

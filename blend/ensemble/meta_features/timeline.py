"""What a user rated around the time of a query. Ratings entered together resemble each other."""

import numpy as np

from base_models.core import NO_TIME, Codes, Floats, Longs, kernel
from blend.ensemble.meta_features.profiles import LEVEL_NAMES, N_LEVELS, level_place

_SCALES = {"second": 1.0, "minute": 100.0, "day": 20_000.0}
_NEARBY = ("weight", "residual", "rating", "alike", "quality", "popularity", *LEVEL_NAMES)
TIMELINE = (
    *(f"{scale}_{name}" for scale in _SCALES for name in _NEARBY),
    *("gap_before", "residual_before", "gap_after", "residual_after"),
    *("rated_before", "share_before", "user_age"),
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
    low: float,
    high: float,
    out: Floats,
) -> None:
    """Fill a column of `out` per dated query with `TIMELINE`.

    Nearby ratings are averaged with the weights 1 / (1 + gap / scale)^2. Their items' quality (bias) and
    popularity are relative to the query's item, and "alike" favours items of the same quality.
    """
    nearby = np.empty((7, 2 * _REACH), np.float32)
    gaps, ratings, quality, popularity, places, likeness = (
        nearby[0],
        nearby[1],
        nearby[2],
        nearby[3],
        nearby[4],
        nearby[5],
    )
    weights, one = nearby[6], np.float32(1)
    for query in range(start, stop):
        user, item, time = users[query], items[query], times[query]
        if time == NO_TIME:
            continue
        end = starts[user + 1]
        first = _first_after(rated_at, starts[user], end, NO_TIME)
        after = _first_after(rated_at, first, end, time)
        moment = _first_after(rated_at, first, after, time - 1)
        middle = (moment + after) // 2
        near = max(first, middle - _REACH)
        n = min(end, middle + _REACH) - near
        for k in range(n):
            row = np.uint64(near + k)
            other = np.uint32(rated[row])
            gaps[k] = abs(rated_at[row] - time)
            ratings[k] = values[row] - user_bias[user]
            places[k] = level_place(values[row], low, high)
            quality[k] = item_bias[other] - item_bias[item]
            popularity[k] = item_log_count[other] - item_log_count[item]
            likeness[k] = one / (one + np.float32(25) * quality[k] * quality[k])

        column = 0
        for rate in _RATES:
            total = rating = better = popular = alike = alike_total = np.float32(0)
            for k in range(n):
                weights[k] = one / ((one + gaps[k] * rate) * (one + gaps[k] * rate))
                total += weights[k]
                rating += weights[k] * ratings[k]
                better += weights[k] * quality[k]
                popular += weights[k] * popularity[k]
                alike += weights[k] * likeness[k] * ratings[k]
                alike_total += weights[k] * likeness[k]
            out[column, query] = np.log(total + 0.02)
            out[column + 1, query] = (rating - better - total * item_bias[item]) / (total + 1)
            out[column + 2, query] = rating / (total + 0.02)
            out[column + 3, query] = alike / (alike_total + 0.1)
            out[column + 4, query] = better / (total + 0.3)
            out[column + 5, query] = popular / (total + 0.3)
            for level in range(N_LEVELS):
                share = np.float32(0)
                for k in range(n):
                    distance = abs(places[k] - np.float32(level))
                    share += weights[k] * (one - distance if distance < one else np.float32(0))
                out[column + 6 + level, query] = share / (total + 0.3)
            column += len(_NEARBY)

        for beside in (moment - 1, after):
            out[column, query] = _NO_GAP
            if first <= beside < end:
                out[column, query] = np.log(abs(rated_at[beside] - time))
                out[column + 1, query] = values[beside] - user_bias[user] - item_bias[rated[beside]]
            column += 2
        out[column, query] = np.log1p(middle - first)
        out[column + 1, query] = (middle - first + 0.5) / (end - first + 1)
        out[column + 2, query] = np.log1p(max(time - rated_at[first], 0)) if first < end else 0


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

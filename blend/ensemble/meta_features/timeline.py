"""What a user rated around the time of a query. Ratings entered together resemble each other."""

import numpy as np

from base_models import Baseline
from base_models.core import NO_TIME, Codes, Floats, Longs, Pairs, Ratings, even_blocks, kernel, run_blocks
from base_models.core.simd import SIMD_WIDTH, dot, load, scratch_rows, store, zero_rows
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


# The rows of the workspace, which has a column for each nearby rating.
_GAP, _WEIGHT, _PLACE, _PRESENT, _RATING, _QUALITY, _POPULARITY, _LIKENESS, _LIKE_RATING, _LEVEL = range(10)


def describe_timeline(
    pairs: Pairs, history: Ratings, baseline: Baseline, item_log_count: Floats, span: tuple[float, float]
) -> Floats:
    """A row for each of `TIMELINE`, with zeros for undated pairs. `span` is that of the levels.

    Nearby ratings are averaged with the weights 1 / (1 + gap / scale)^2. Their items' quality (bias) and
    popularity are relative to the query's item, and "alike" favours items of the same quality.
    """
    table = scratch_rows(len(TIMELINE), len(pairs))
    table[:] = 0
    columns = pairs.users, pairs.items, pairs.times, *history.by_user, history.times
    known = baseline.user_bias_, baseline.item_bias_, item_log_count, *span

    def describe(start: int, stop: int) -> None:
        nearby, sums = zero_rows(_LEVEL + N_LEVELS, 2 * _REACH), np.zeros(_LEVEL + N_LEVELS, np.float32)
        _describe(start, stop, nearby, sums, table, *columns, *known)

    run_blocks(describe, even_blocks(len(pairs)))
    return table[:, : len(pairs)]


@kernel
def _describe(
    start: int,
    stop: int,
    nearby: Floats,
    sums: Floats,
    out: Floats,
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
) -> None:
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
        own_bias, own_quality, own_popularity = user_bias[user], item_bias[item], item_log_count[item]
        for k in range(np.uint64(n)):
            row = np.uint64(near) + k
            other = np.uint32(rated[row])
            nearby[_GAP, k], nearby[_RATING, k] = abs(rated_at[row] - time), values[row] - own_bias
            nearby[_QUALITY, k] = item_bias[other] - own_quality
            nearby[_POPULARITY, k] = item_log_count[other] - own_popularity
            nearby[_PLACE, k] = level_place(values[row], low, high)
        for k in range(2 * _REACH):
            nearby[_PRESENT, k] = k < n
        for at in range(0, 2 * _REACH, SIMD_WIDTH):
            quality, place = load(nearby, _QUALITY, at), load(nearby, _PLACE, at)
            likeness = 1 / (1 + 25 * quality * quality)
            store(nearby, _LIKENESS, at, likeness)
            store(nearby, _LIKE_RATING, at, likeness * load(nearby, _RATING, at))
            for level in range(N_LEVELS):
                share = 1 - (place - level) * (2 * (place > level) - 1)
                store(nearby, _LEVEL + level, at, share * (share > 0))

        column = 0
        for rate in _RATES:
            for at in range(0, 2 * _REACH, SIMD_WIDTH):
                distance = 1 + load(nearby, _GAP, at) * rate
                store(nearby, _WEIGHT, at, load(nearby, _PRESENT, at) / (distance * distance))
            for term in range(_PRESENT, _LEVEL + N_LEVELS):
                sums[term] = dot(nearby, _WEIGHT, nearby, term)
            total, rating, better = sums[_PRESENT], sums[_RATING], sums[_QUALITY]
            out[column, query] = np.log(total + 0.02)
            out[column + 1, query] = (rating - better - total * own_quality) / (total + 1)
            out[column + 2, query] = rating / (total + 0.02)
            out[column + 3, query] = sums[_LIKE_RATING] / (sums[_LIKENESS] + 0.1)
            out[column + 4, query] = better / (total + 0.3)
            out[column + 5, query] = sums[_POPULARITY] / (total + 0.3)
            for level in range(N_LEVELS):
                out[column + 6 + level, query] = sums[_LEVEL + level] / (total + 0.3)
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

"""What a user rated around the time of a query. Ratings entered together resemble each other."""

import numpy as np

from base_models import Baseline
from base_models.core import (
    NO_TIME,
    Codes,
    Doubles,
    Floats,
    Longs,
    Pairs,
    Ratings,
    allocating_kernel,
    even_blocks,
    kernel,
    run_blocks,
)
from base_models.core.grouping import bisect
from base_models.core.simd import (
    WINDOW,
    differences,
    if_above,
    load_window,
    scratch_rows,
    store,
    total,
    zero_rows,
)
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
_ROOM = 17 * 16  # Ratings laid out at once. An odd number of cache lines spreads the rows over the cache.
_NO_GAP = 20.0  # The log of a gap of fifteen years.

# The rows of `laid_out`, which has a column for each of a user's ratings.
_RATING, _QUALITY, _POPULARITY, _LEVEL = range(4)
# The rows of `weights` are the scales, and then each column's number.
_PLACE = len(_SCALES)


def describe_timeline(
    pairs: Pairs, history: Ratings, baseline: Baseline, item_log_count: Floats, span: tuple[float, float]
) -> Floats:
    """A row for each of `TIMELINE`, with zeros for undated pairs. `span` is that of the levels.

    Nearby ratings are averaged with the weights 1 / (1 + gap / scale)^2. Their items' quality (bias) and
    popularity are relative to the query's item, and "alike" favours items of the same quality.
    """
    table = scratch_rows(len(TIMELINE), len(pairs))
    columns = pairs.users, pairs.items, pairs.times, *history.by_user, history.times
    known = baseline.user_bias_, baseline.item_bias_, item_log_count, *span

    def describe(start: int, stop: int) -> None:
        laid_out, weights = zero_rows(_LEVEL + N_LEVELS, _ROOM), zero_rows(_PLACE + 1, WINDOW)
        weights[_PLACE] = np.arange(WINDOW)
        inverse_masses, found = np.empty((2, len(TIMELINE)), np.float32)
        _describe(
            start, stop, laid_out, np.zeros(_ROOM), weights, inverse_masses, found, table, *columns, *known
        )

    run_blocks(describe, even_blocks(len(pairs)))
    return table[:, : len(pairs)]


@kernel
def _describe(
    start: int,
    stop: int,
    laid_out: Floats,
    seconds: Doubles,
    weights: Floats,
    inverse_masses: Floats,
    found: Floats,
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
    """Fill `found` for each query, and copy it out. Queries in order of user and time share most of the work.

    The history's rows `origin:reached` are in `laid_out` and `seconds`, and a query's own start at `at`.
    """
    origin = reached = at = 0
    for query in range(start, stop):
        user, item, time = users[query], items[query], times[query]
        if time == NO_TIME:
            for column in range(len(found)):
                out[column, query] = 0
            continue
        if query == start or user != users[query - 1] or time != times[query - 1]:
            end = starts[user + 1]
            first = bisect(rated_at, starts[user], end, NO_TIME + 1)
            moment = bisect(rated_at, first, end, time)
            after = bisect(rated_at, moment, end, time + 1)
            middle = (moment + after) // 2
            near, far = max(first, middle - _REACH), min(end, middle + _REACH)
            if not origin <= near <= min(reached, origin + _ROOM - WINDOW):
                origin = reached = near
            for row in range(np.uint64(reached), np.uint64(far)):
                k, other = row - np.uint64(origin), np.uint32(rated[row])
                seconds[k], laid_out[_RATING, k] = rated_at[row], values[row] - user_bias[user]
                laid_out[_QUALITY, k], laid_out[_POPULARITY, k] = item_bias[other], item_log_count[other]
                place = np.float32(level_place(values[row], low, high))
                for level in range(N_LEVELS):
                    laid_out[_LEVEL + level, k] = np.fmax(1 - abs(place - level), 0)
            at, reached = near - origin, max(reached, far)

            # What does not depend on the item.
            gaps, column = abs(differences(seconds, at, time)), 0
            for scale in range(len(_RATES)):
                distance = 1 + gaps * _RATES[scale]
                weight = if_above(far - near, load_window(weights, _PLACE, 0), 1 / (distance * distance))
                store(weights, scale, 0, weight)
                mass, rating = total(weight), total(weight * load_window(laid_out, _RATING, at))
                inverse_masses[scale] = 1 / (mass + np.float32(0.3))
                found[column] = np.log(mass + 0.02)  # In float64: trees split on its last digits.
                found[column + 1] = (rating - total(weight * load_window(laid_out, _QUALITY, at))) / (
                    mass + 1
                )
                found[column + 2] = rating / (mass + np.float32(0.02))
                for level in range(N_LEVELS):
                    near_level = total(weight * load_window(laid_out, _LEVEL + level, at))
                    found[column + 6 + level] = inverse_masses[scale] * near_level
                column += len(_NEARBY)
            for beside in (moment - 1, after):
                found[column], found[column + 1] = _NO_GAP, 0
                if first <= beside < end:
                    found[column] = np.log(abs(rated_at[beside] - time))
                    found[column + 1] = values[beside] - user_bias[user] - item_bias[rated[beside]]
                column += 2
            found[column] = np.log(middle - first + 1)
            found[column + 1] = (middle - first + 0.5) / (end - first + 1)
            found[column + 2] = np.log(max(time - rated_at[first], 0) + 1) if first < end else 0

        # What does.
        quality = load_window(laid_out, _QUALITY, at) - item_bias[item]
        popularity = load_window(laid_out, _POPULARITY, at) - item_log_count[item]
        likeness, ratings = 1 / (1 + 25 * quality * quality), load_window(laid_out, _RATING, at)
        for scale in range(len(_RATES)):
            weight, column = load_window(weights, scale, 0), scale * len(_NEARBY)
            alike = weight * likeness
            found[column + 3] = total(alike * ratings) / (total(alike) + np.float32(0.1))
            found[column + 4] = inverse_masses[scale] * total(weight * quality)
            found[column + 5] = inverse_masses[scale] * total(weight * popularity)
        for column in range(len(found)):
            out[column, query] = found[column]


@allocating_kernel
def first_and_last_times(codes: Codes, times: Longs, n_codes: int) -> tuple[Longs, Longs]:
    first, last = np.full(n_codes, NO_TIME), np.full(n_codes, NO_TIME)
    for row, code in enumerate(codes):
        if times[row] != NO_TIME:
            first[code] = times[row] if first[code] == NO_TIME else min(first[code], times[row])
            last[code] = max(last[code], times[row])
    return first, last

"""A neighbourhood correction: a user's residuals on the items whose factors are most like the query's."""

import numpy as np
from numpy.typing import NDArray

from base_models.bayesian_mf.sides import moments
from base_models.bayesian_mf.transpose import TILE, gather_tile
from base_models.core.arrays import Codes, Doubles, Floats, Longs
from base_models.core.compiled import kernel
from base_models.core.grouping import bisect
from base_models.core.ratings import NO_TIME, Pairs, Ratings
from base_models.core.simd import (
    WINDOW,
    differences,
    if_above,
    load_window,
    padded,
    store,
    total,
    zero_rows,
    zero_window,
)

Bytes = NDArray[np.int8]

SIGNALS = "similar_residual", "closest_residual", "recent_residual", "similar_weight"
_STEP = 1 / 32
_MAX_RANK = 32
_SHRINKAGE_RATINGS = 10
_MAX_COMPARED = 768
_RECENT_SECONDS = 600
_PRIOR_WEIGHTS = np.array([[0.7], [0.1], [0.5]], np.float32)
# The rows of the workspace, which has a column for each rating of a window.
_PLACE, _RESIDUAL, _UNDATED_RESIDUAL, _RECENCY = range(4)


def directions(factors: Floats, counts: Longs) -> Floats:
    """The items' factors, half whitened so that a few strong ones do not decide alone.

    Their length is near 1, but less for an item with too few ratings to be sure of its direction.
    """
    centred = factors - np.average(factors, axis=0, weights=counts).astype(np.float32)
    variances, basis = np.linalg.eigh(moments(centred, counts))
    variances, basis = variances[-_MAX_RANK:], basis[:, -_MAX_RANK:]
    vectors = np.zeros((len(factors), padded(len(variances))), np.float32)
    vectors[:, : len(variances)] = centred @ (basis / (variances.clip(0) + 1e-6) ** 0.25)
    squares = np.square(vectors).sum(axis=1)
    shrinkage = np.average(squares, weights=counts) * _SHRINKAGE_RATINGS / (counts + 2 * _SHRINKAGE_RATINGS)
    return np.asarray(vectors * ((counts > 0) / np.sqrt(squares + shrinkage + 1e-9))[:, None], np.float32)


def to_bytes(residuals: Floats) -> Bytes:
    return np.asarray(np.rint(residuals / _STEP).clip(-127, 127), np.int8)


def describe_neighbours(pairs: Pairs, history: Ratings, residuals: Bytes, item_directions: Floats) -> Floats:
    """A row for each of `SIGNALS`: shrunk means of residuals, weighted by powers of the cosine.

    It is fastest when each user's queries are adjacent.
    """
    sums, lows = np.zeros((6, len(pairs)), np.float32), np.empty(len(pairs), np.int64)
    by_column, work = zero_rows(item_directions.shape[1], WINDOW), zero_rows(4, WINDOW)
    work[_PLACE] = np.arange(WINDOW)
    scratch = (
        lows,
        by_column,
        np.ones((1, WINDOW), np.float32),
        np.zeros(WINDOW, np.int32),
        np.zeros(WINDOW),
        work,
    )
    rows = pairs.users, pairs.items, pairs.times, history.by_user.starts, history.items, history.times
    _add_similar(*rows, residuals, item_directions, *scratch, sums)
    weighted, weights = sums[:3], sums[3:]
    signals = np.empty((len(SIGNALS), len(pairs)), np.float32)
    signals[:3], signals[3] = _STEP * weighted / (weights + _PRIOR_WEIGHTS), np.log1p(weights[0])
    signals[2] *= pairs.times != NO_TIME
    return signals


@kernel
def _add_similar(
    users: Codes,
    items: Codes,
    times: Longs,
    starts: Longs,
    rated: Codes,
    rated_times: Longs,
    residuals: Bytes,
    vectors: Floats,
    lows: Longs,
    by_column: Floats,
    ones: Floats,
    codes: Codes,
    seconds: Doubles,
    work: Floats,
    sums: Floats,
) -> None:
    """A window of a user's ratings serves all of that user's queries while it is in the nearest cache."""
    stop = 0
    while stop < len(users):
        first, user = stop, users[stop]
        start, end = starts[user], starts[user + 1]
        n_compared, lowest, highest = min(end - start, _MAX_COMPARED), end, start
        while stop < len(users) and users[stop] == user:
            low = end - n_compared
            if low > start and times[stop] != NO_TIME:  # A long history is cut around the query.
                low = max(start, min(low, bisect(rated_times, start, end, times[stop]) - n_compared // 2))
            lows[stop], lowest, highest = low, min(lowest, low), max(highest, low + n_compared)
            stop += 1
        for at in range(lowest - (lowest - start) % WINDOW, highest, WINDOW):
            laid_out, recent_for = False, NO_TIME
            for query in range(np.uint64(first), np.uint64(stop)):
                low, item, time = lows[query] - at, np.uint32(items[query]), times[query]
                if not -n_compared < low < WINDOW:
                    continue
                if not laid_out:
                    laid_out = True
                    for j in range(np.uint64(min(WINDOW, end - at))):
                        row = np.uint64(at) + j
                        codes[j], seconds[j] = rated[row], rated_times[row]
                        work[_RESIDUAL, j], work[_UNDATED_RESIDUAL, j] = residuals[row, 0], residuals[row, 1]
                    for j in range(0, min(WINDOW, end - at), TILE):
                        for k in range(0, vectors.shape[1], TILE):
                            gather_tile(vectors, codes, ones, by_column, j, k)
                cosine = zero_window()
                for k in range(len(by_column)):
                    cosine += vectors[item, k] * load_window(by_column, k, 0)
                if time != recent_for:
                    recent_for = time
                    gaps = abs(differences(seconds, 0, time))
                    store(work, _RECENCY, 0, _RECENT_SECONDS / (_RECENT_SECONDS + gaps))
                cosine = if_above(cosine, 0, cosine)
                cosine = if_above(abs(differences(codes, 0, item)), 0, cosine)  # Not the item itself.
                if low > 0 or low + n_compared < WINDOW:
                    place = load_window(work, _PLACE, 0)
                    cosine = if_above(place, low - 1, if_above(low + n_compared, place, cosine))
                # With no date, a neighbour's time effect is evidence too.
                residual = load_window(work, _UNDATED_RESIDUAL if time == NO_TIME else _RESIDUAL, 0)
                fourth = (cosine * cosine) * (cosine * cosine)
                similar, recent = fourth * cosine, fourth * load_window(work, _RECENCY, 0)
                closest = similar * similar
                sums[0, query] += total(similar * residual)
                sums[1, query] += total(closest * residual)
                sums[2, query] += total(recent * residual)
                sums[3, query] += total(similar)
                sums[4, query] += total(closest)
                sums[5, query] += total(recent)

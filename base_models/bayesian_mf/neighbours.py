"""A neighbourhood correction: a user's residuals on the items whose factors are most like the query's."""

import numpy as np
from numpy.typing import NDArray

from base_models.bayesian_mf.sides import moments
from base_models.bayesian_mf.time_axes import bisect
from base_models.bayesian_mf.transpose import TILE, gather_tile
from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import kernel
from base_models.core.ratings import NO_TIME, Pairs, Ratings
from base_models.core.simd import SIMD_WIDTH, load, padded, scratch_rows, store, zeros

Bytes = NDArray[np.int8]

SIGNALS = "similar_residual", "closest_residual", "recent_residual", "similar_weight"
_STEP = 1 / 32
_MAX_RANK = 32
_SHRINKAGE_RATINGS = 10
_MAX_COMPARED = 768
_RECENT_SECONDS = 600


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
    """A row for each of `SIGNALS`."""
    signals = np.empty((len(SIGNALS), len(pairs)), np.float32)
    rows = history.by_user.starts, history.items, history.times, residuals
    by_column = scratch_rows(item_directions.shape[1], history.user_counts[pairs.users].max(initial=0))
    _describe(pairs.users, pairs.items, pairs.times, *rows, item_directions, by_column, signals)
    return signals


@kernel
def _describe(
    users: Codes,
    items: Codes,
    times: Longs,
    starts: Longs,
    rated: Codes,
    rated_times: Longs,
    residuals: Bytes,
    vectors: Floats,
    by_column: Floats,
    signals: Floats,
) -> None:
    """Shrunk means of residuals, weighted by powers of the cosine. A long history is cut around the query."""
    room = by_column.shape[1]
    # A user's items are laid out by columns as they are needed, and serve all of that user's next queries.
    laid_out_for = np.full(room // SIMD_WIDTH, -1)
    codes, ones = np.zeros(room, np.int32), np.ones((1, room), np.float32)
    products, gaps = np.empty((1, room), np.float32), np.empty(_MAX_COMPARED, np.float32)
    cosines, errors = np.empty(_MAX_COMPARED, np.float32), np.empty(_MAX_COMPARED, np.float32)
    for row, user in enumerate(users):
        start, high, item, time = starts[user], starts[user + 1], items[row], times[row]
        low, own = start, vectors[item]
        if high - low > _MAX_COMPARED:
            middle = high if time == NO_TIME else bisect(rated_times, low, high, time)
            low = max(low, min(middle - _MAX_COMPARED // 2, high - _MAX_COMPARED))
        count = min(high - low, _MAX_COMPARED)
        for at in range((low - start) // SIMD_WIDTH * SIMD_WIDTH, low - start + count, SIMD_WIDTH):
            if laid_out_for[at // SIMD_WIDTH] != user:
                laid_out_for[at // SIMD_WIDTH] = user
                for j in range(at, min(at + SIMD_WIDTH, high - start)):
                    codes[j] = rated[start + j]
                for k in range(0, len(own), TILE):
                    gather_tile(vectors, codes, ones, by_column, at, k)
                    gather_tile(vectors, codes, ones, by_column, at + TILE, k)
            a = b = c = d = zeros()
            for k in range(0, len(own), 4):
                a, b = a + own[k] * load(by_column, k, at), b + own[k + 1] * load(by_column, k + 1, at)
                c, d = (
                    c + own[k + 2] * load(by_column, k + 2, at),
                    d + own[k + 3] * load(by_column, k + 3, at),
                )
            store(products, 0, at, a + b + (c + d))
        near_items, near_times = rated[low : low + count], rated_times[low : low + count]
        near_products, near_residuals = products[0, low - start :], residuals[low : low + count].reshape(-1)
        view = int(time == NO_TIME)  # With no date, a neighbour's time effect is evidence too.
        for j in range(count):
            cosines[j] = near_products[j] * np.float32(near_items[j] != item)
            gaps[j] = abs(np.float64(near_times[j]) - np.float64(time))
            errors[j] = near_residuals[2 * j + 1] if view else near_residuals[2 * j]
        similar = similar_weight = closest = closest_weight = recent = recent_weight = np.float32(0)
        whole = (count + 31) // 32 * 32  # Whole vectors leave no slow remainder.
        for j in range(count, whole):
            cosines[j] = gaps[j] = errors[j] = 0
        for j in range(whole):
            residual, cosine = errors[j], np.float32(0.5) * (cosines[j] + abs(cosines[j]))
            fourth = cosine * cosine * cosine * cosine
            near = fourth * np.float32(_RECENT_SECONDS) / (np.float32(_RECENT_SECONDS) + gaps[j])
            similar, similar_weight = similar + fourth * cosine * residual, similar_weight + fourth * cosine
            tenth = fourth * fourth * cosine * cosine
            closest, closest_weight = closest + tenth * residual, closest_weight + tenth
            recent, recent_weight = recent + near * residual, recent_weight + near
        signals[0, row] = _STEP * similar / (similar_weight + 0.7)
        signals[1, row] = _STEP * closest / (closest_weight + 0.1)
        signals[2, row] = _STEP * recent / (recent_weight + 0.5) if time != NO_TIME else 0
        signals[3, row] = np.log1p(similar_weight)

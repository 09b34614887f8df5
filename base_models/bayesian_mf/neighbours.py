"""A neighbourhood correction: a user's residuals on the items whose factors are most like the query's."""

import numpy as np
from numpy.typing import NDArray

from base_models.bayesian_mf.sides import moments
from base_models.bayesian_mf.time_axes import bisect
from base_models.bayesian_mf.transpose import TILE, gather_tile
from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import kernel
from base_models.core.ratings import NO_TIME, Pairs, Ratings
from base_models.core.simd import (
    FOURTH,
    RUN,
    SECOND,
    SIMD_WIDTH,
    THIRD,
    load,
    padded,
    scratch_rows,
    store,
    total,
    zero_rows,
    zeros,
)

Bytes = NDArray[np.int8]

SIGNALS = "similar_residual", "closest_residual", "recent_residual", "similar_weight"
_STEP = 1 / 32
_MAX_RANK = 32
_SHRINKAGE_RATINGS = 10
_MAX_COMPARED = 768
_RECENT_SECONDS = 600
# The rows of the workspace, which has a column for each of a user's ratings.
_COSINE, _GAP, _RESIDUAL, _UNDATED_RESIDUAL = range(4)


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
    width = item_directions.shape[1]
    by_column = scratch_rows(width, history.user_counts[pairs.users].max(initial=0) + RUN)
    room = by_column.shape[1]
    ones, work = np.ones((1, room), np.float32), zero_rows(4, room)
    codes, laid_out_for = np.zeros(room, np.int32), np.full(room, -1)
    rows = pairs.users, pairs.items, pairs.times, history.by_user.starts, history.items, history.times
    _describe(*rows, residuals, item_directions, by_column, ones, codes, laid_out_for, work, signals)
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
    ones: Floats,
    codes: Codes,
    laid_out_for: Longs,
    work: Floats,
    signals: Floats,
) -> None:
    """Shrunk means of residuals, weighted by powers of the cosine. A long history is cut around the query."""
    for row in range(len(users)):
        user, item, time = users[row], items[row], times[row]
        start, n_rated = starts[user], starts[user + 1] - starts[user]
        low = 0
        if n_rated > _MAX_COMPARED:
            middle = n_rated if time == NO_TIME else bisect(rated_times, start, start + n_rated, time) - start
            low = max(0, min(middle - _MAX_COMPARED // 2, n_rated - _MAX_COMPARED))
        high, first = min(n_rated, low + _MAX_COMPARED), low // RUN * RUN
        for at in range(first, high, RUN):
            # A user's items are laid out by columns as they are needed, and serve that user's next queries.
            if laid_out_for[at] != user:
                laid_out_for[at] = user
                for j in range(at, min(at + RUN, n_rated)):
                    codes[j] = rated[start + j]
                    work[_RESIDUAL, j] = residuals[start + j, 0]
                    work[_UNDATED_RESIDUAL, j] = residuals[start + j, 1]
                for j in range(at, min(at + RUN, n_rated), TILE):
                    for k in range(0, vectors.shape[1], TILE):
                        gather_tile(vectors, codes, ones, by_column, j, k)
            a = b = c = d = zeros()
            for k in range(vectors.shape[1]):
                own = vectors[np.uint32(item), k]
                a, b = a + own * load(by_column, k, at), b + own * load(by_column, k, at + SECOND)
                c, d = c + own * load(by_column, k, at + THIRD), d + own * load(by_column, k, at + FOURTH)
            store(work, _COSINE, at, a)
            store(work, _COSINE, at + SECOND, b)
            store(work, _COSINE, at + THIRD, c)
            store(work, _COSINE, at + FOURTH, d)
        # With no date, a neighbour's time effect is evidence too.
        view = _UNDATED_RESIDUAL if time == NO_TIME else _RESIDUAL
        for j in range(np.uint64(low), np.uint64(high)):
            work[_COSINE, j] *= np.float32(codes[j] != item)
        for j in range(np.uint64(low), np.uint64(high)):
            work[_GAP, j] = abs(np.float64(rated_times[np.uint64(start) + j]) - np.float64(time))
        store(work, _COSINE, high, zeros())
        similar = similar_weight = closest = closest_weight = recent = recent_weight = zeros()
        for at in range(low, high, SIMD_WIDTH):
            residual, cosine = load(work, view, at), load(work, _COSINE, at)
            cosine = cosine * (cosine > 0)
            fourth = (cosine * cosine) * (cosine * cosine)
            fifth, near = fourth * cosine, fourth * _RECENT_SECONDS / (_RECENT_SECONDS + load(work, _GAP, at))
            similar, similar_weight = similar + fifth * residual, similar_weight + fifth
            closest, closest_weight = closest + fifth * fifth * residual, closest_weight + fifth * fifth
            recent, recent_weight = recent + near * residual, recent_weight + near
        signals[0, row] = _STEP * total(similar) / (total(similar_weight) + 0.7)
        signals[1, row] = _STEP * total(closest) / (total(closest_weight) + 0.1)
        signals[2, row] = _STEP * total(recent) / (total(recent_weight) + 0.5) if time != NO_TIME else 0
        signals[3, row] = np.log1p(total(similar_weight))

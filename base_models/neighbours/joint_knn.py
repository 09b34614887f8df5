"""Item neighbourhoods whose interpolation weights are derived jointly."""

import math

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from base_models.core.arrays import Codes, Floats, Longs, Mask
from base_models.core.compiled import allocating_kernel
from base_models.core.model import Cost
from base_models.core.ratings import NO_TIME, Ratings
from base_models.neighbours.knn import ItemKNN, summarise
from base_models.neighbours.nearest import Nearest, TimeDecay, closeness, seconds_apart
from base_models.neighbours.similarity import SIMILARITY_OF_LEVEL, Levels

_SHARED = 0.4
"""The part of the diagonal that is signal, which time scales like the other entries. The rest is noise."""


class JointKNN(ItemKNN):
    """b_ui + sum of w_j z_uj, where w >= 0 minimises w'Aw - 2b'w.

    After Bell and Koren, "Scalable Collaborative Filtering with Jointly Derived Neighborhood Interpolation
    Weights", 2007, with similarities in place of their shrunk covariances.

    The neighbours are those of `ItemKNN`. b holds their similarities to the item and A those to each other,
    with `reg` on its diagonal, so that near-duplicates share one vote. For a dated query, each entry s
    becomes s * (1 + time_boost * c) + time_share * c, where c is the two ratings' closeness in time;
    `time_boost=0` turns both terms off.

    A pair with no neighbour gets b_ui. Beyond `ItemKNN`'s memory, A is read from a table of a byte for each
    pair of the most rated items: at most 16 bytes a rating, and 144 MB in all.

    Args:
        reg: The diagonal of A. Higher shrinks the weights.
        time_boost: How much closeness in time multiplies an entry.
        time_share: How much closeness in time adds to an entry.
        n_sweeps: Passes of coordinate descent for each query.
        similarity, n_neighbors, shrinkage, power, time_scales, max_links: As in `ItemKNN`.
        name, random_state: As in `Model`.
    """

    power: PositiveFloat = 1.0
    reg: PositiveFloat = 0.7
    time_boost: NonNegativeFloat = 2.0
    time_share: NonNegativeFloat = 0.1
    n_sweeps: PositiveInt = 3

    def _fit(self, ratings: Ratings) -> None:
        super()._fit(ratings)
        popular = np.argsort(-ratings.item_counts, kind="stable")[: _table_size(ratings)]
        self.slots_ = np.full(ratings.n_items, len(popular), np.int32)  # The others share a row of zeros.
        self.slots_[popular] = np.arange(len(popular))
        links = self.lists_.matrix()[popular][:, popular]
        self.table_ = np.pad(links.maximum(links.T).toarray(), (0, 1))

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        super()._update(ratings, fresh, before)
        self.slots_ = np.pad(
            self.slots_, (0, ratings.n_items - before.n_items), constant_values=len(self.table_) - 1
        )

    def cost(self, ratings: Ratings) -> Cost:
        seconds, memory = super().cost(ratings)
        return Cost(seconds + 4e-9 * _table_size(ratings) ** 2, memory + 2.0 * _table_size(ratings) ** 2)

    def _interpolate(self, nearest: Nearest, residuals: Floats, times: Longs, decay: TimeDecay) -> Floats:
        results = summarise(nearest, residuals, 0.0)
        similarities = SIMILARITY_OF_LEVEL ** np.float32(self.power)
        settings = self.reg, self.time_share, self.n_sweeps
        _solve(
            nearest, residuals, times, decay, self.slots_, self.table_, similarities, *settings, results[0]
        )
        return results


def _table_size(ratings: Ratings) -> int:
    return min(ratings.n_items, 4 * math.isqrt(len(ratings)), 12_000)


@allocating_kernel
def _solve(
    nearest: Nearest,
    residuals: Floats,
    times: Longs,
    decay: TimeDecay,
    slots: Codes,
    table: Levels,
    similarities: Floats,
    reg: float,
    time_share: float,
    n_sweeps: int,
    corrections: Floats,
) -> None:
    k = nearest.items.shape[1]
    matrix = np.empty((k + 1, k), np.float32)  # Row n of a neighbourhood of n is b.
    gaps, close = np.empty(k, np.float32), np.empty(k, np.float32)
    weights, gradient = np.empty(k, np.float32), np.empty(k, np.float32)
    slot, boost, share = np.empty(k, np.uint32), np.float32(decay.boost), np.float32(time_share)
    for query, n in enumerate(nearest.counts):
        for j in range(n):
            slot[j], weights[j] = slots[nearest.items[query, j]], 0
            matrix[n, j], matrix[j, j] = similarities[nearest.levels[query, j]], reg * _SHARED
            for m in range(j):
                # Two neighbours of one item are alike through it, even if the table has no entry for them.
                through = matrix[n, j] * matrix[n, m]
                matrix[j, m] = matrix[m, j] = max(similarities[table[slot[j], slot[m]]], through)
        if boost > 0 and times[query] != NO_TIME:
            # Time fades from A as the query leaves its neighbours behind, or it would only weaken them.
            relevance = np.float32(1)
            for j in range(n, -1, -1):
                time = times[query] if j == n else nearest.times[query, j]
                for m in range(n):
                    gaps[m] = seconds_apart(time, nearest.times[query, m])
                closeness(gaps, n, decay.rates, close)
                for m in range(n):
                    matrix[j, m] += relevance * close[m] * (boost * matrix[j, m] + share)
                if j == n:
                    relevance = np.float32(0)
                    for m in range(n):
                        relevance = max(
                            relevance, min(close[m] * np.float32(len(decay.rates)), np.float32(1))
                        )
        for j in range(n):
            matrix[j, j] += reg * (1 - _SHARED)
            gradient[j] = matrix[n, j]
        for _ in range(n_sweeps):
            for j in range(n):
                step = max(gradient[j] / matrix[j, j], -weights[j])
                weights[j] += step
                for m in range(n):
                    gradient[m] -= step * matrix[j, m]
        corrections[query] = 0
        for j in range(n):
            corrections[query] += weights[j] * residuals[query, j]

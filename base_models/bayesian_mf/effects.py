"""Time effects: for each user, each item or everyone, a sum of Ornstein-Uhlenbeck paths along an axis."""

import copy
import math
from typing import Literal, Self

import numpy as np

from base_models.bayesian_mf.time_axes import (
    POSITION,
    SESSION,
    TIME,
    UNDATED,
    count_user_slots,
    find_slots,
)
from base_models.core.arrays import Codes, Doubles, Floats, Longs
from base_models.core.compiled import kernel
from base_models.core.component import Component
from base_models.core.grouping import bisect, offsets, ranges
from base_models.core.ratings import DAY, UNKNOWN, Pairs, Ratings

_HOUR = 3600
_USUAL_PRIOR_ROWS = 5
_INDEPENDENT = 0.05
"""A memory so short that neighbouring slots share nothing."""
MAX_USER_NODES = 16_000_000


class Effect(Component, kind="_BayesianEffect"):
    """An effect's posterior mean at its nodes, which are the (owner, slot) pairs that have a rating."""

    owner: Literal["user", "item", "all"]
    clock: int
    """The axis: `TIME`, `POSITION` or `SESSION`."""
    tick: int
    """The seconds in a slot of `TIME`. On the other axes, the slots to a doubling of the count."""
    memories: tuple[float, ...]
    """For each path, the slots over which its correlation falls to 1/e."""

    def learn(self, starts: Longs, slots: Longs, paths: Floats, variances: Doubles, usual: Floats) -> Self:
        """Owner o has the nodes `starts[o]:starts[o + 1]`. `paths` has a row for each.

        `usual` is the mean effect over each item's ratings if items own it, else over each user's.
        """
        self.starts_, self.slots_, self.variances_, self.usual_ = starts, slots, variances, usual
        self.paths_ = np.ascontiguousarray(paths, np.float32)
        return self

    def for_users(self, users: Codes) -> Self:
        """A copy for the codes `users` alone."""
        if self.owner == "item":
            return self
        kept = copy.copy(self)
        kept.usual_ = self.usual_[users]
        if self.owner == "user":
            lengths = self.starts_[users + 1] - self.starts_[users]
            nodes = np.r_[0, ranges(self.starts_[users], lengths)]
            kept.starts_, kept.slots_, kept.paths_ = (
                offsets(lengths) + 1,
                self.slots_[nodes],
                self.paths_[nodes],
            )
        return kept

    def averaged_over(self, excerpt: Ratings) -> Self:
        """An effect that no user owns, with `usual_` brought up to date for the users of `excerpt`."""
        if self.owner == "item":
            return self
        values, averaged = np.zeros((2, len(excerpt), 1), np.float32), copy.copy(self)
        self.add(*self.locate(excerpt.pairs, excerpt, fitted=True), values[0], values[1].ravel())
        averaged.usual_ = user_means(values[0].ravel(), excerpt, self.usual_[UNKNOWN]).astype(np.float32)
        return averaged

    def locate(self, pairs: Pairs, history: Ratings, fitted: bool) -> tuple[Codes, Longs]:
        """Each pair's owner and slot."""
        owners = {"user": pairs.users, "item": pairs.items}.get(self.owner)
        slots = find_slots(self.clock, self.tick, pairs, history, fitted)
        return np.zeros(len(pairs), np.int32) if owners is None else owners, slots

    def add(self, owners: Codes, slots: Longs, means: Floats, variances: Floats) -> None:
        """Add the effect's mean and variance at each slot. `means` has one column, or one for each path."""
        state = self.starts_, self.slots_, self.paths_, np.array(self.memories), self.variances_
        _interpolate(owners, slots, *state, means, variances)


def user_means(values: Floats, ratings: Ratings, typical: float) -> Doubles:
    """Each user's mean of `values`, which has one for each row, shrunk towards `typical`."""
    counts, sums = ratings.user_counts, np.zeros(ratings.n_users)
    sums[counts > 0] = np.add.reduceat(values, ratings.by_user.starts[:-1][counts > 0])
    return np.asarray((sums + _USUAL_PRIOR_ROWS * typical) / (counts + _USUAL_PRIOR_ROWS))


def plan_effects(ratings: Ratings) -> list[Effect]:
    """The effects that the dates can support. Users' slots are as fine as memory allows."""
    if ratings.time_span is None:
        return []
    era = max(DAY, (ratings.time_span[1] - ratings.time_span[0]) // 32)
    tick = _HOUR
    while (
        n_nodes := count_user_slots(ratings.users, ratings.times, tick)
    ) > MAX_USER_NODES and tick < 8 * era:
        tick *= 4
    effects = [
        Effect(owner="user", clock=TIME, tick=tick, memories=(12 * _HOUR / tick, 100 * DAY / tick)),
        Effect(owner="item", clock=TIME, tick=era, memories=(16,)),
        Effect(owner="item", clock=SESSION, tick=1, memories=(8,)),
        Effect(owner="all", clock=TIME, tick=DAY, memories=(_INDEPENDENT, 300)),
        Effect(owner="all", clock=POSITION, tick=2, memories=(20,)),
    ]
    for tick, memories in (1, (_INDEPENDENT, 60, 900)), (60, (1, 15)):
        if n_nodes < count_user_slots(ratings.users, ratings.times, tick) <= MAX_USER_NODES - n_nodes:
            return [Effect(owner="user", clock=TIME, tick=tick, memories=memories), *effects]
    return effects


@kernel
def _interpolate(
    owners: Codes,
    slots: Longs,
    starts: Longs,
    node_slots: Longs,
    paths: Floats,
    memories: Doubles,
    path_variances: Doubles,
    means: Floats,
    variances: Floats,
) -> None:
    """Between two nodes a path follows its bridge, and beyond the last it decays to 0."""
    after = 0
    for row in range(len(owners)):
        slot = slots[row]
        if slot == UNDATED:
            continue
        owner = owners[row]
        low, high = (starts[owner], starts[owner + 1]) if owner + 1 < len(starts) else (1, 1)
        if row == 0 or owner != owners[row - 1] or slot != slots[row - 1]:
            after = bisect(node_slots, low, high, slot)
        for p in range(len(memories)):
            column = min(p, means.shape[1] - 1)
            if after < high and node_slots[after] == slot:
                means[row, column] += paths[after, p]
                continue
            a = math.exp(max((node_slots[after - 1] - slot) / memories[p], -30)) if after > low else 0.0
            b = math.exp(max((slot - node_slots[after]) / memories[p], -30)) if after < high else 0.0
            left, right = a * (1 - b * b) / (1 - a * a * b * b), b * (1 - a * a) / (1 - a * a * b * b)
            means[row, column] += left * paths[after - 1, p] + right * paths[min(after, high - 1), p]
            variances[row] += path_variances[p] * (1 - a * left - b * right)

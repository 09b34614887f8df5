"""Time effects: for each user, each item or everyone, a sum of Ornstein-Uhlenbeck paths along a clock."""

import math
from typing import Literal

import numpy as np

from base_models.arrays import Codes, Doubles, Floats, Longs
from base_models.bayesian_mf.clocks import SLOT_BITS, UNDATED, bisect, read_clock
from base_models.bayesian_mf.normal import gaussian, new_seed
from base_models.bayesian_mf.tune import T
from base_models.compiled import kernel
from base_models.component import Component
from base_models.grouping import count_codes, offsets
from base_models.ratings import Pairs, Ratings
from base_models.threads import balanced_blocks, even_blocks, parallel_map, run_blocks


class Effect(Component, kind="_BayesianEffect"):
    """The posterior mean of one effect at its nodes: the (owner, slot) pairs that have a rating."""

    owner: Literal["user", "item", "all"]
    clock: int
    tick: int
    memories: tuple[float, ...]
    """For each path, the slots over which its correlation falls to 1/e."""

    def owners(self, pairs: Pairs) -> Codes:
        if self.owner == "all":
            return np.zeros(len(pairs), np.int32)
        return pairs.users if self.owner == "user" else pairs.items

    def add(self, pairs: Pairs, slots: Longs, scores: Floats, variances: Floats) -> None:
        """Add the effect's mean and variance at the dated pairs."""
        state = self.starts_, self.slots_, self.paths_, np.array(self.memories), self.variances_
        _interpolate(self.owners(pairs), slots, *state, scores, variances)


class EffectSampler:
    """Draws an effect. Node 0 gathers the undated rows and stays at 0."""

    def __init__(self, effect: Effect, ratings: Ratings, releases: Longs) -> None:
        self.effect = effect
        n_owners = {"user": ratings.n_users, "item": ratings.n_items, "all": 1}[effect.owner]
        slots = read_clock(effect.clock, effect.tick, ratings.pairs, ratings, releases, fitted=True)
        self.nodes, owners, effect.slots_ = _number_nodes(effect.owners(ratings.pairs), slots, n_owners)
        effect.starts_ = offsets(count_codes(owners[1:], n_owners)) + 1
        gaps = np.diff(effect.slots_, prepend=0).astype(np.float32)
        gaps[effect.starts_[:-1][np.diff(effect.starts_) > 0]] = np.inf
        gaps[0] = np.inf
        self.links = np.exp(-gaps / np.array(effect.memories, np.float32)[:, None])
        self.links[self.links < 1e-4] = 0
        np.minimum(self.links, 0.9999, out=self.links)
        self.paths = np.zeros_like(self.links)
        self.total = np.zeros_like(self.links)
        self.variances = np.full(len(effect.memories), T.get("v0", 0.02) if effect.owner == "user" else 0.005)
        self.node_blocks = balanced_blocks(effect.starts_)
        if effect.owner == "user":
            starts = ratings.by_user.starts
            self.row_blocks = [
                (starts[a].item(), starts[b].item()) for a, b in balanced_blocks(starts, 131_072)
            ]
        else:
            self.row_blocks = even_blocks(len(ratings), max(len(ratings) // 4 + 1, 131_072))

    def draw(self, residuals: Floats, weights: Floats, rng: np.random.Generator) -> None:
        n_paths, n_nodes = self.paths.shape
        shared = self.effect.owner == "user"
        parts = np.zeros((1 if shared else len(self.row_blocks), n_nodes, 2), np.float32)
        parallel_map(
            lambda b: _gather(*self.row_blocks[b], self.nodes, residuals, weights, parts[0 if shared else b]),
            range(len(self.row_blocks)),
        )
        sums = parts[0] if len(parts) == 1 else parts.sum(axis=0)
        change = np.zeros(n_nodes, np.float32)
        state = self.effect.starts_, self.links, self.variances, sums, self.paths, change
        squares = sum(run_blocks(_draw_paths, self.node_blocks, *state, 1.0, new_seed(rng)))
        self.variances = (1e-3 + squares / 2) / rng.standard_gamma(1 + (n_nodes - 1) / 2, n_paths)
        if T.get("asis", 1):
            gram = (self.paths * sums[:, 1]) @ self.paths.T + np.diag(self.variances / 0.1)
            root = np.linalg.cholesky(gram + 1e-4 * np.diag(np.diag(gram)))
            stretch = np.linalg.solve(
                root.T,
                np.linalg.solve(root, self.paths @ sums[:, 0] - self.variances / 0.1)
                + rng.standard_normal(n_paths),
            )
            stretch = stretch.astype(np.float32)
            change += stretch @ self.paths
            self.paths *= 1 + stretch[:, None]
            self.variances *= (1 + stretch) ** 2
        run_blocks(_subtract, self.row_blocks, self.nodes, change, residuals)

    def keep(self) -> None:
        self.total += self.paths

    def finish(self, n_kept: int) -> Floats:
        """Store the posterior mean in the effect, and return it for each row."""
        self.effect.paths_ = np.ascontiguousarray(self.total.T / np.float32(n_kept))
        self.effect.variances_ = self.variances
        return self.effect.paths_.sum(axis=1)[self.nodes]


def _number_nodes(owners: Codes, slots: Longs, n_owners: int) -> tuple[Codes, Codes, Longs]:
    """Each row's node, and each node's owner and slot."""
    keys = np.where(slots == UNDATED, -1, owners.astype(np.int64) << SLOT_BITS | slots)
    distinct, nodes = np.unique(np.r_[-1, keys], return_inverse=True)
    return (
        nodes[1:].astype(np.int32),
        (distinct >> SLOT_BITS).astype(np.int32),
        distinct & ((1 << SLOT_BITS) - 1),
    )


@kernel
def _gather(start: int, stop: int, nodes: Codes, residuals: Floats, weights: Floats, sums: Floats) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        node = np.uint32(nodes[row])
        sums[node, 0] += weights[row] * residuals[row]
        sums[node, 1] += weights[row]


@kernel
def _subtract(start: int, stop: int, nodes: Codes, change: Floats, residuals: Floats) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        residuals[row] -= change[np.uint32(nodes[row])]


@kernel
def _draw_paths(
    start: int,
    stop: int,
    starts: Longs,
    links: Floats,
    variances: Doubles,
    sums: Floats,
    paths: Floats,
    change: Floats,
    temperature: float,
    seed: int,
) -> Doubles:
    """Draw each path whole, by filtering forward and sampling backward. Return its squared innovations."""
    first, count = starts[start], starts[stop] - starts[start]
    means, spreads = np.empty(count, np.float32), np.empty(count, np.float32)
    squares = np.zeros(len(paths))
    one = np.float32(1)
    for p in range(len(paths)):
        variance = np.float32(variances[p])
        mean = spread = np.float32(0)
        for j in range(count):
            node = np.uint64(first + j)
            link, weight = links[p, node], sums[node, 1]
            ahead = link * link * spread + variance * (one - link * link)
            spread = ahead / (one + ahead * weight)
            mean = link * mean + spread * (sums[node, 0] + weight * (paths[p, node] - link * mean))
            means[j], spreads[j] = mean, spread
        value = link = np.float32(0)
        total = 0.0
        for j in range(count - 1, -1, -1):
            node = np.uint64(first + j)
            fresh = variance * (one - link * link)
            share = spreads[j] / (link * link * spreads[j] + fresh)
            noise = (
                np.float32(temperature)
                * np.sqrt(share * fresh)
                * gaussian(seed + p * paths.shape[1] + first + j)
            )
            later, value = value, means[j] + noise + link * share * (value - link * means[j])
            total += (later - link * value) ** 2 / (one - link * link)
            step = value - paths[p, node]
            paths[p, node] = value
            change[node] += step
            sums[node, 0] -= sums[node, 1] * step
            link = links[p, node]
        squares[p] = total + value * value
    return squares


@kernel
def _interpolate(
    owners: Codes,
    slots: Longs,
    starts: Longs,
    node_slots: Longs,
    paths: Floats,
    memories: Doubles,
    path_variances: Doubles,
    scores: Floats,
    variances: Floats,
) -> None:
    """Between two nodes a path follows its bridge, and beyond the last it decays to 0."""
    for row in range(len(owners)):
        slot = slots[row]
        if slot == UNDATED:
            continue
        low, high = starts[owners[row]], starts[owners[row] + 1]
        after = bisect(node_slots, low, high, slot)
        for p in range(len(memories)):
            if after < high and node_slots[after] == slot:
                scores[row] += paths[after, p]
                continue
            a = math.exp(max((node_slots[after - 1] - slot) / memories[p], -30)) if after > low else 0.0
            b = math.exp(max((slot - node_slots[after]) / memories[p], -30)) if after < high else 0.0
            left, right = a * (1 - b * b) / (1 - a * a * b * b), b * (1 - a * a) / (1 - a * a * b * b)
            scores[row] += left * paths[after - 1, p] + right * paths[min(after, high - 1), p]
            variances[row] += path_variances[p] * (1 - a * left - b * right)

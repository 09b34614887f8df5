"""Drawing a time effect's paths."""

import numpy as np

from base_models.bayesian_mf.effects import Effect, user_means
from base_models.bayesian_mf.normal import gaussian, new_seed
from base_models.bayesian_mf.time_axes import UNDATED
from base_models.core.arrays import Codes, Doubles, Floats, Longs
from base_models.core.compiled import allocating_kernel, kernel
from base_models.core.grouping import count_codes, offsets
from base_models.core.ratings import Ratings
from base_models.core.threads import balanced_blocks, even_blocks, parallel_map, run_blocks

_BLOCK = 131_072
_USUAL_VARIANCE = {"user": 0.015, "item": 0.004, "all": 0.002}


def row_blocks(n_rows: int) -> list[tuple[int, int]]:
    """At most four ranges of rows, for work in which each needs a table of its own."""
    return even_blocks(n_rows, max(n_rows // 4 + 1, _BLOCK))


class Paths:
    """The current draw of an effect, a row for each path. Node 0 holds the undated rows and stays at 0."""

    def __init__(self, effect: Effect, ratings: Ratings) -> None:
        self.effect, self.ratings, self.by_user = effect, ratings, effect.owner == "user"
        n_owners = {"user": ratings.n_users, "item": ratings.n_items, "all": 1}[effect.owner]
        number = _number_runs if self.by_user else _number_cells
        self.nodes, self.owners, self.slots = number(*effect.locate(ratings.pairs, ratings, fitted=True))
        self.starts = offsets(count_codes(self.owners[1:], n_owners)) + 1
        gaps = np.where(np.diff(self.owners, prepend=-2) == 0, np.diff(self.slots, prepend=0), np.inf)
        self.links = np.exp(-gaps.astype(np.float32) / np.array(effect.memories, np.float32)[:, None])
        self.links[self.links < 1e-4] = 0
        self.values, self.means = np.zeros_like(self.links), np.zeros_like(self.links)
        """`means` are each path's conditional mean when it was last drawn."""
        self.variances = np.full(len(effect.memories), _USUAL_VARIANCE[effect.owner])
        self.node_blocks = balanced_blocks(self.starts)
        rows = ratings.by_user.starts
        user_blocks = [(int(rows[a]), int(rows[b])) for a, b in balanced_blocks(rows, _BLOCK)]
        self.row_blocks = user_blocks if self.by_user else row_blocks(len(ratings))

    def draw(self, residuals: Floats, weights: Floats, rng: np.random.Generator) -> None:
        """Draw the paths and their variances, and correct `residuals`."""
        sums, change, squares = self._move(residuals, weights, 1.0, new_seed(rng))
        usual = _USUAL_VARIANCE[self.effect.owner]
        self.variances = (usual + squares) / 2 / rng.standard_gamma(len(self.slots) / 2, len(squares))
        # Variances mix slowly given weakly observed paths, so also stretch both together (Yu and Meng, 2011).
        prior = self.variances / 0.1
        gram = (self.values * sums[1]) @ self.values.T + np.diag(prior)
        root = np.linalg.cholesky(gram + 1e-4 * np.diag(np.diag(gram)))
        pull = np.linalg.solve(root, self.values @ sums[0] - prior) + rng.standard_normal(len(prior))
        stretch = np.linalg.solve(root.T, pull).astype(np.float32)
        change += np.dot(stretch, self.values)
        self.values *= 1 + stretch[:, None]
        self.variances *= np.maximum((1 + stretch) ** 2, 1e-4)
        run_blocks(_subtract, self.row_blocks, self.nodes, change, residuals)

    def solve(self, residuals: Floats, weights: Floats) -> None:
        """Move each path to its conditional mean, and correct `residuals`."""
        run_blocks(
            _subtract, self.row_blocks, self.nodes, self._move(residuals, weights, 0.0, 0)[1], residuals
        )

    def as_effect(self, values: Floats, variances: Doubles) -> Effect:
        usual = self._usual(values.sum(axis=0)).astype(np.float32)
        return self.effect.unfitted().learn(self.starts, self.slots, values.T, variances, usual)

    def _usual(self, totals: Floats) -> Doubles:
        """The effect's mean over each owner's rows or, if it is shared, each user's."""
        counts = self.ratings.item_counts if self.effect.owner == "item" else self.ratings.user_counts
        if self.effect.owner != "all":
            masses = count_codes(self.nodes, len(totals)) * totals
            return np.bincount(self.owners[1:], masses[1:], len(counts)) / np.maximum(counts, 1)
        rows = totals[self.nodes]
        return user_means(rows, self.ratings, rows.mean())

    def _move(
        self, residuals: Floats, weights: Floats, jitter: float, seed: int
    ) -> tuple[Floats, Floats, Doubles]:
        # Blocks of whole users share no node, so they can share one table of sums.
        parts = np.zeros((1 if self.by_user else len(self.row_blocks), 2, len(self.slots)), np.float32)
        parallel_map(
            lambda n: _gather(*self.row_blocks[n], self.nodes, residuals, weights, parts[n % len(parts)]),
            range(len(self.row_blocks)),
        )
        sums = parts[0] if len(parts) == 1 else parts.sum(axis=0)
        sums[:, 0] = 0
        change = np.zeros(len(self.slots), np.float32)
        state = self.starts, self.links, self.variances, sums, self.values, self.means, change
        return sums, change, np.sum(run_blocks(_draw_paths, self.node_blocks, *state, jitter, seed), axis=0)


def _number_runs(owners: Codes, slots: Longs) -> tuple[Codes, Codes, Longs]:
    """Each row's node, and each node's owner and slot, for rows sorted by owner and slot."""
    dated = slots != UNDATED
    opens = dated & np.r_[True, (owners[1:] != owners[:-1]) | (slots[1:] != slots[:-1])]
    nodes = np.cumsum(opens, dtype=np.int32) * dated
    return nodes, np.r_[np.int32(-1), owners[opens]], np.r_[UNDATED, slots[opens]]


def _number_cells(owners: Codes, slots: Longs) -> tuple[Codes, Codes, Longs]:
    """The same for rows in any order, where the slots are few."""
    dated = slots != UNDATED
    lowest = slots.min(where=dated, initial=slots.max()) - 1
    columns, distinct = _ranks(np.maximum(np.subtract(slots, lowest, out=slots), 0, out=slots))
    np.multiply(owners, len(distinct), out=slots, dtype=np.int64)
    nodes, cells = _ranks(np.multiply(np.add(slots, columns, out=slots), dated, out=slots))
    node_owners = (cells // len(distinct)).astype(np.int32)
    return (
        nodes,
        np.r_[np.int32(-1), node_owners[1:]],
        np.r_[UNDATED, distinct[cells[1:] % len(distinct)] + lowest],
    )


def _ranks(keys: Longs) -> tuple[Codes, Longs]:
    """The rank of each small key among the distinct ones, which always include 0, and those."""
    present = np.zeros(keys.max() + 1, np.bool_)
    present[keys] = present[0] = True
    return (np.cumsum(present, dtype=np.int32) - 1)[keys], np.flatnonzero(present)


@kernel
def _gather(start: int, stop: int, nodes: Codes, residuals: Floats, weights: Floats, sums: Floats) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        node = np.uint32(nodes[row])
        sums[0, node] += weights[row] * residuals[row]
        sums[1, node] += weights[row]


@kernel
def _subtract(start: int, stop: int, nodes: Codes, change: Floats, residuals: Floats) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        residuals[row] -= change[np.uint32(nodes[row])]


@allocating_kernel
def _draw_paths(
    start: int,
    stop: int,
    starts: Longs,
    links: Floats,
    variances: Doubles,
    sums: Floats,
    paths: Floats,
    smoothed: Floats,
    change: Floats,
    jitter: float,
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
        for j in range(np.uint64(count)):
            node = np.uint64(first) + j
            link, weight = links[p, node], sums[1, node]
            ahead = link * link * spread + variance * (one - link * link)
            spread = ahead / (one + ahead * weight)
            mean = link * mean + spread * (sums[0, node] + weight * (paths[p, node] - link * mean))
            means[j], spreads[j] = mean, spread
        value = mean = link = np.float32(0)
        total, counter = 0.0, seed + p * paths.shape[1] + first
        for back in range(count):
            at = np.uint64(count - 1 - back)
            node = np.uint64(first) + at
            fresh = variance * (one - link * link)
            share = spreads[at] / (link * link * spreads[at] + fresh)
            noise = np.float32(jitter) * np.sqrt(share * fresh) * gaussian(counter + back)
            later, value = value, means[at] + noise + link * share * (value - link * means[at])
            smoothed[p, node] = mean = means[at] + link * share * (mean - link * means[at])
            total += (later - link * value) ** 2 / (one - link * link)
            step = value - paths[p, node]
            paths[p, node] = value
            change[node] += step
            sums[0, node] -= sums[1, node] * step
            link = links[p, node]
        squares[p] = total + value * value
    return squares

"""Each item's most similar items, from the users who rated both. With the sides exchanged, each user's.

The code says "item" for the side that is compared and "user" for the side that links them.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from base_models.arrays import Codes, Floats, Longs
from base_models.compiled import inlined, kernel
from base_models.grouping import offsets
from base_models.threads import balanced_blocks, run_blocks

Levels = NDArray[np.uint8]

SIMILARITY_OF_LEVEL = np.linspace(0, 1, 256, dtype=np.float32) ** 2
"""A similarity is stored in one byte, on a square-root scale that keeps the weak ones apart."""

_PRODUCTS_PER_RATING = 600
_FREE_PRODUCTS = 500_000_000


class Residuals(NamedTuple):
    """Ratings in groups. The residual of an entry is its value less the biases of its group and its other."""

    starts: Longs
    others: Codes
    values: Floats
    own_bias: Floats
    other_bias: Floats


class Links(NamedTuple):
    """Each user's residuals on items, which are numbered by rank: the most rated item comes first."""

    starts: Longs
    ranks: Codes
    residuals: Floats
    item_of_rank: Codes
    squares: Floats
    """The sum of an item's squared residuals, by rank."""


def link_counts(user_counts: Longs) -> Longs:
    """How many ratings of each user can be neighbours.

    Comparing all pairs costs the sum of the squared counts. The longest lists are cut to one length, the
    greatest that keeps the cost linear in the ratings.
    """
    counts = np.sort(user_counts).astype(np.float64)
    budget = _FREE_PRODUCTS + _PRODUCTS_PER_RATING * counts.sum()
    shorter = np.cumsum(counts**2) - counts**2
    remaining = np.maximum(np.cumsum(counts[::-1])[::-1], 1)
    return np.minimum(user_counts, int(((budget - shorter) / remaining).max()))


def link(by_item: Residuals, user_counts: Longs) -> Links:
    """Regroup by user. A list that is cut keeps its most rated items, so that all lists cut overlap."""
    item_of_rank = np.argsort(-np.diff(by_item.starts), kind="stable").astype(np.int32)
    starts = offsets(link_counts(user_counts))
    ranks, residuals = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    links = Links(starts, ranks, residuals, item_of_rank, np.zeros(len(item_of_rank), np.float32))
    _fill_links(by_item, links, starts.copy())
    return links


def neighbor_lists(
    by_item: Residuals,
    links: Links,
    items: Longs,
    width: int,
    norms: Literal["common", "whole"],
    shrinkage: float,
) -> csr_array:
    """A row for each of `items`: its `width` most similar items, best first, with levels of similarity.

    The cosine of two items' residuals takes its `norms` over their n common users or their whole ratings,
    and is multiplied by (n - 1) / (n - 1 + shrinkage). Only positive similarities are kept.
    """
    n_items = len(links.item_of_rank)
    blocks = balanced_blocks(offsets(np.diff(by_item.starts)[items] + 1), max(16_384, n_items))

    def compare(start: int, stop: int) -> tuple[Longs, Codes, Levels]:
        lengths = np.zeros(stop - start, np.int64)
        neighbors, levels = (np.empty(len(lengths) * width, dtype) for dtype in (np.int32, np.uint8))
        settings = width, norms == "whole", float(shrinkage)
        _list_neighbors(items[start:stop], by_item, links, *settings, lengths, neighbors, levels)
        return lengths, neighbors[: lengths.sum()].copy(), levels[: lengths.sum()].copy()

    lengths, neighbors, levels = map(np.concatenate, zip(*run_blocks(compare, blocks), strict=True))
    return csr_array((levels, neighbors, offsets(lengths).astype(np.int32)), shape=(len(items), n_items))


@inlined
def residual(groups: Residuals, group: int, entry: int) -> np.float32:
    return np.float32(groups.values[entry] - groups.own_bias[group] - groups.other_bias[groups.others[entry]])


@kernel
def _fill_links(by_item: Residuals, links: Links, free: Longs) -> None:
    for rank, item in enumerate(links.item_of_rank):
        for entry in range(by_item.starts[item], by_item.starts[item + 1]):
            user, value = by_item.others[entry], residual(by_item, item, entry)
            links.squares[rank] += value * value
            if free[user] < links.starts[user + 1]:
                links.ranks[free[user]], links.residuals[free[user]] = rank, value
                free[user] += 1


@kernel
def add_common_sums(item: int, by_item: Residuals, links: Links, sums: Floats) -> int:
    """Add to `sums[4 * rank:]` the count, product, own square and other square over the common users.

    Returns the number of products.
    """
    ranks, residuals, n_products = links.ranks, links.residuals, 0
    for entry in range(by_item.starts[item], by_item.starts[item + 1]):
        user, own = by_item.others[entry], residual(by_item, item, entry)
        n_products += links.starts[user + 1] - links.starts[user]
        # Unsigned indices spare the test for a negative one.
        for position in range(np.uint64(links.starts[user]), np.uint64(links.starts[user + 1])):
            cell, other = np.uint64(4) * np.uint32(ranks[position]), residuals[position]
            sums[cell] += np.float32(1)
            sums[cell + np.uint64(1)] += own * other
            sums[cell + np.uint64(2)] += own * own
            sums[cell + np.uint64(3)] += other * other
    return n_products


@kernel
def _met_ranks(item: int, by_item: Residuals, links: Links, sums: Floats, n_products: int, met: Codes) -> int:
    """List the ranks that share a user with `item`, the cheaper of two ways, and negate their counts."""
    n_met = 0
    if n_products > len(links.item_of_rank):
        for rank in range(len(links.item_of_rank)):
            met[n_met] = rank
            n_met += sums[4 * rank] > 0
            sums[4 * rank] = -sums[4 * rank]
        return n_met
    for entry in range(by_item.starts[item], by_item.starts[item + 1]):
        user = by_item.others[entry]
        for position in range(links.starts[user], links.starts[user + 1]):
            rank = met[n_met] = links.ranks[position]
            n_met += sums[4 * rank] > 0
            sums[4 * rank] = -abs(sums[4 * rank])
    return n_met


@kernel
def _list_neighbors(
    items: Longs,
    by_item: Residuals,
    links: Links,
    width: int,
    whole_norms: bool,
    shrinkage: float,
    lengths: Longs,
    neighbors: Codes,
    levels: Levels,
) -> None:
    n_items = len(links.item_of_rank)
    sums = np.zeros(4 * n_items, np.float32)
    met, met_levels = np.zeros(n_items + 1, np.int32), np.zeros(n_items, np.int32)
    free, written = np.zeros(256, np.int32), 0
    for row, item in enumerate(items):
        n_met = _met_ranks(item, by_item, links, sums, add_common_sums(item, by_item, links, sums), met)
        whole = np.float32(0)
        for entry in range(by_item.starts[item], by_item.starts[item + 1]):
            whole += residual(by_item, item, entry) ** 2
        for level in range(256):
            free[level] = 0
        for n in range(n_met):
            rank, cell = met[n], 4 * met[n]
            squares = whole * links.squares[rank] if whole_norms else sums[cell + 2] * sums[cell + 3]
            support = np.float32(-sums[cell] - 1)
            similarity = max(sums[cell + 1], np.float32(0)) / np.sqrt(squares + np.float32(1e-12))
            similarity *= support / (support + np.float32(shrinkage + 1e-6))
            level = min(int(255 * np.sqrt(similarity) + 0.5), 255) * (links.item_of_rank[rank] != item)
            met_levels[n] = level
            free[level] += 1
            sums[cell] = sums[cell + 1] = sums[cell + 2] = sums[cell + 3] = 0
        # A counting sort by falling level, which stops writing at the width.
        n_positive = 0
        for level in range(255, 0, -1):
            free[level], n_positive = n_positive, n_positive + free[level]
        free[0] = width
        for n in range(n_met):
            level = met_levels[n]
            if free[level] < width:
                neighbors[written + free[level]] = links.item_of_rank[met[n]]
                levels[written + free[level]] = level
                free[level] += 1
        lengths[row] = min(n_positive, width)
        written += lengths[row]

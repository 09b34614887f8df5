"""Each item's most similar items, from the users who rated both. With the sides exchanged, each user's.

The code says "item" for the side that is compared and "user" for the side that links them.
"""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import allocating_kernel, kernel, subroutine
from base_models.core.grouping import offsets
from base_models.core.ratings import Groups
from base_models.core.sparse import Sparse
from base_models.core.threads import balanced_blocks, run_blocks

Levels = NDArray[np.uint8]

SIMILARITY_OF_LEVEL = np.linspace(0, 1, 256, dtype=np.float32) ** 2
"""A similarity is stored in one byte, on a square-root scale that keeps the weak ones apart."""

_PRODUCTS_PER_RATING = 600
_FREE_PRODUCTS = 500_000_000


class _Links(NamedTuple):
    """Each user's values on items, which are numbered by rank: the most rated item comes first."""

    starts: Longs
    ranks: Codes
    values: Floats
    item_of_rank: Codes
    squares: Floats
    """The sum of an item's squared values, by rank."""


class _Scratch(NamedTuple):
    """One item against all ranks. The sums, two to a rank, are over the common users."""

    count_and_product: Floats
    own_and_other_square: Floats
    met_ranks: Codes
    met_levels: Codes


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


def neighbor_lists(
    by_item: Groups, user_counts: Longs, items: Longs, width: int, common_norms: bool, shrinkage: float
) -> Sparse:
    """A row for each of `items`: its `width` most similar items, best first, with levels of similarity.

    The cosine of two items takes its norms over all their values or only over their n common users, and is
    multiplied by (n - 1) / (n - 1 + shrinkage). Only positive similarities with n > 1 are kept.
    """
    links, n_items = _link(by_item, user_counts), len(by_item.starts) - 1
    blocks = balanced_blocks(offsets(np.diff(by_item.starts)[items] + 1), max(16_384, n_items))

    def compare(start: int, stop: int) -> tuple[Longs, Codes, Levels]:
        lengths = np.zeros(stop - start, np.int64)
        neighbors, levels = np.empty(len(lengths) * width, np.int32), np.empty(len(lengths) * width, np.uint8)
        scratch = _Scratch(*np.zeros((2, 2 * n_items), np.float32), *np.zeros((2, n_items + 1), np.int32))
        settings = width, common_norms, float(shrinkage)
        _list_neighbors(items[start:stop], by_item, links, scratch, *settings, lengths, neighbors, levels)
        return lengths, neighbors[: lengths.sum()].copy(), levels[: lengths.sum()].copy()

    lengths, neighbors, levels = map(np.concatenate, zip(*run_blocks(compare, blocks), strict=True))
    return scipy.sparse.csr_array(
        (levels, neighbors, offsets(lengths).astype(np.int32)), shape=(len(items), n_items)
    )


def _link(by_item: Groups, user_counts: Longs) -> _Links:
    """Regroup by user. A list that is cut keeps its most rated items, so that the cut lists overlap."""
    item_of_rank = np.argsort(-np.diff(by_item.starts), kind="stable").astype(np.int32)
    starts = offsets(link_counts(user_counts))
    ranks, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    links = _Links(starts, ranks, values, item_of_rank, np.zeros(len(item_of_rank), np.float32))
    _fill_links(by_item, links, starts.copy())
    return links


@kernel
def _fill_links(by_item: Groups, links: _Links, free: Longs) -> None:
    for rank, item in enumerate(links.item_of_rank):
        for entry in range(by_item.starts[item], by_item.starts[item + 1]):
            user, value = by_item.others[entry], by_item.values[entry]
            links.squares[rank] += value * value
            if free[user] < links.starts[user + 1]:
                links.ranks[free[user]], links.values[free[user]] = rank, value
                free[user] += 1


@subroutine
def _meet(item: int, by_item: Groups, links: _Links, scratch: _Scratch, common_norms: bool) -> int:
    """Fill the sums, and list in `met_ranks` the ranks that share two users or more. Returns how many."""
    sums, squares, met, _ = scratch
    ranks, values, one = links.ranks, links.values, np.uint64(1)
    n_products = n_met = 0
    for entry in range(by_item.starts[item], by_item.starts[item + 1]):
        n_products += links.starts[by_item.others[entry] + 1] - links.starts[by_item.others[entry]]
    sparse = 2 * n_products < len(met)  # Then noting each rank on the way beats a scan of all.
    for entry in range(by_item.starts[item], by_item.starts[item + 1]):
        user, own = by_item.others[entry], by_item.values[entry]
        # Unsigned indices spare the test for a negative one.
        for position in range(np.uint64(links.starts[user]), np.uint64(links.starts[user + 1])):
            cell, other = np.uint64(2) * np.uint32(ranks[position]), values[position]
            if sparse:
                met[np.uint64(n_met)] = ranks[position]
                n_met += sums[cell] == 0
            sums[cell] += np.float32(1)
            sums[cell + one] += own * other
            if common_norms:
                squares[cell] += own * own
                squares[cell + one] += other * other

    n_kept = 0
    for n in range(np.uint64(n_met if sparse else len(met) - 1)):
        rank = np.uint32(met[n] if sparse else np.int32(n))
        cell = np.uint64(2) * rank
        kept = np.float32(sums[cell] > 1)
        met[np.uint64(n_kept)] = rank
        n_kept += int(kept)
        sums[cell], sums[cell + one] = kept * sums[cell], kept * sums[cell + one]
        if common_norms:
            squares[cell], squares[cell + one] = kept * squares[cell], kept * squares[cell + one]
    return n_kept


@allocating_kernel
def _list_neighbors(
    items: Longs,
    by_item: Groups,
    links: _Links,
    scratch: _Scratch,
    width: int,
    common_norms: bool,
    shrinkage: float,
    lengths: Longs,
    neighbors: Codes,
    levels: Levels,
) -> None:
    sums, squares, met, met_levels = scratch
    free, written = np.empty(256, np.int32), 0
    for row, item in enumerate(items):
        n_met, own_squares = _meet(item, by_item, links, scratch, common_norms), np.float32(0)
        for entry in range(by_item.starts[item], by_item.starts[item + 1]):
            own_squares += by_item.values[entry] * by_item.values[entry]
        for level in range(256):
            free[level] = 0
        for n in range(n_met):
            rank, cell = met[n], 2 * met[n]
            support, product = sums[cell] - np.float32(1), sums[cell + 1]
            norms = own_squares * links.squares[rank]
            sums[cell] = sums[cell + 1] = 0
            if common_norms:
                norms = squares[cell] * squares[cell + 1]
                squares[cell] = squares[cell + 1] = 0
            similarity = max(product, np.float32(0)) / np.sqrt(norms + np.float32(1e-12))
            similarity *= support / (support + np.float32(shrinkage))
            level = min(int(255 * np.sqrt(similarity) + 0.5), 255) * (links.item_of_rank[rank] != item)
            met_levels[n] = level
            free[level] += 1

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

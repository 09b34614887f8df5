"""The quality of top-N lists. Each list is a row of item codes, best first, padded with `UNKNOWN`."""

from typing import NamedTuple

import numpy as np

from base_models.core import UNKNOWN, Codes, Doubles, Longs, Mask, Sparse


class ListScores(NamedTuple):
    """A figure for each list."""

    ndcg: Doubles
    recall: Doubles
    precision: Doubles


def find_hits(lists: Codes, wanted: Sparse) -> Mask:
    """Which entries of `lists` are marked in their row of `wanted`, a matrix of lists by items."""
    rows, items = wanted.nonzero()
    listed = np.arange(len(lists))[:, None] << 32 | lists
    return np.asarray(np.isin(listed, rows.astype(np.int64) << 32 | items) & (lists != UNKNOWN))


def score_lists(hits: Mask, n_wanted: Longs) -> ListScores:
    """The figures at the lists' full length, given how many items each was to find: at least one."""
    n = hits.shape[1]
    discounts = 1 / np.log2(np.arange(n) + 2)
    ideals, n_hits = np.cumsum(discounts)[np.minimum(n_wanted, n) - 1], hits.sum(axis=1)
    return ListScores((hits * discounts).sum(axis=1) / ideals, n_hits / n_wanted, n_hits / n)


def coverage(lists: Codes, item_counts: Longs) -> float:
    """The share of the items with an event that stand in some list."""
    listed = np.zeros(len(item_counts), bool)
    listed[lists] = True
    return float(listed[item_counts > 0].mean())

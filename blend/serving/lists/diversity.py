"""Lists of less alike items, and how alike a list's items are."""

from collections.abc import Iterator

import numpy as np

from base_models.core import UNKNOWN, Codes, Doubles, Floats, Longs, allocating_kernel
from blend.serving.lists.search import Lists
from blend.serving.lists.similarity import Similarity


def pool_size(n: int) -> int:
    """How many of a user's best items a diverse list of `n` is drawn from."""
    return 2 * n + 30


def diversified(pools: Lists, n: int, diversity: float, similarity: Similarity) -> Lists:
    """By maximal marginal relevance (Carbonell and Goldstein, 1998). The scores stay as they were."""

    def picks() -> Iterator[Longs]:
        for rows in pools.rows_by_user():
            items, scores = pools.items[rows], pools.scores[rows]
            relevance = (scores - scores[-1]) / (scores[0] - scores[-1] or 1)
            yield rows[
                _pick(relevance, similarity.between(items, items), min(n, len(rows)), float(diversity))
            ]

    chosen = list(picks()) or [np.zeros(0, np.int64)]
    ranks = np.concatenate([np.arange(1, len(rows) + 1) for rows in chosen])
    return pools.take(np.concatenate(chosen))._replace(ranks=ranks)


def mean_diversity(lists: Codes, similarity: Similarity) -> float:
    """One less the mean similarity of two items in a list, over the lists that have two."""
    means = [
        similarity.between(items, items)[np.triu_indices(len(items), 1)].mean()
        for items in (row[row != UNKNOWN] for row in lists)
        if len(items) > 1
    ]
    return 1 - float(np.mean(means)) if means else 0.0


@allocating_kernel
def _pick(relevance: Doubles, similarities: Floats, n: int, diversity: float) -> Longs:
    """In turn, the item with the highest (1 - d) relevance - d similarity to the nearest one picked."""
    picks, nearest = np.zeros(n, np.int64), np.zeros(len(relevance))
    is_free = np.ones(len(relevance), np.bool_)
    for place in range(1, n):
        last, best = picks[place - 1], -np.inf
        is_free[last] = False
        for item in range(len(relevance)):
            nearest[item] = max(nearest[item], similarities[last, item])
            value = (1 - diversity) * relevance[item] - diversity * nearest[item]
            if is_free[item] and value > best:
                best, picks[place] = value, item
    return picks

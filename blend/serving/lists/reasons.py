"""The items of a history that did most for each listed item, found by taking them out."""

from collections.abc import Callable

import numpy as np

from base_models.core import UNKNOWN, Codes, Doubles, Floats, Histories, Longs
from blend.serving.lists.search import Lists
from blend.serving.lists.similarity import Similarity

N_REASONS = 3
MOST_TRIED = 40
"""In a longer history, only the newest items and those most like the listed ones are tried."""
_NEWEST_TRIED = 12

Score = Callable[[Histories, Codes], Floats | Doubles]


def find_reasons(lists: Lists, histories: Histories, score: Score, similarity: Similarity) -> Codes:
    """For each row of `lists`, the items whose removal lowers its score most, and then `UNKNOWN`.

    `histories` has one for each position, and `score` scores a row of items for each history it is given.
    """
    reasons = np.zeros((len(lists.items), N_REASONS), np.int32)
    for rows in lists.rows_by_user():
        history, listed = histories.take(lists.positions[rows[:1]]), lists.items[rows]
        if not len(tried := _worth_trying(history.items, listed, similarity)):
            continue
        # The first copy stays whole, and each of the others lacks one entry.
        copies = history.take(np.zeros(len(tried) + 1, np.int64))
        kept = np.arange(len(history.items)) != np.append(-1, tried)[:, None]
        scores = score(copies.subset(kept.ravel()), np.tile(listed, (len(copies), 1)))
        drops = (scores[0] - scores[1:]).T
        order = np.argsort(-drops, axis=1, kind="stable")[:, :N_REASONS]
        helped = np.take_along_axis(drops, order, axis=1) > 0
        reasons[rows, : order.shape[1]] = np.where(helped, history.items[tried[order]], UNKNOWN)
    return reasons


def _worth_trying(seen: Codes, listed: Codes, similarity: Similarity) -> Longs:
    """Places in the history. The listed items take turns to name the one most like them."""
    if len(seen) <= MOST_TRIED:
        return np.arange(len(seen))
    ranks = np.argsort(np.argsort(-similarity.between(listed, seen), axis=1), axis=1).min(axis=0)
    ranks[-_NEWEST_TRIED:] = -1
    return np.argsort(ranks, kind="stable")[: max(MOST_TRIED, _NEWEST_TRIED + 2 * len(listed))]

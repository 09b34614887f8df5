"""The quality of top-N lists over the whole catalogue, beside plain popularity."""

from collections.abc import Iterable, Iterator

import numpy as np

from base_models import Ratings
from base_models.core.arrays import Codes, Longs
from base_models.core.errors import BlendError
from base_models.core.threads import even_blocks
from base_models.rankers.propensity import rated_by
from blend.evaluation.results import ListEvaluation, ListQuality
from blend.evaluation.scored_ratings import ScoredRatings
from blend.serving.lists.batches import find_lists
from blend.serving.lists.eligible import Audience, supported
from blend.serving.lists.search import BLOCK_CELLS, Rank
from blend.serving.scoring import Scorer

Entries = tuple[Longs, Codes, Longs]
"""The position of the user, the item and the rank of each entry of some lists."""


def judge_lists(
    scorer: Scorer, test: ScoredRatings, n: int, relevant: float | None, rank: Rank
) -> ListEvaluation:
    """Means over the users with a relevant rating, which by default is one in the scale's top quarter."""
    scale, history = scorer.artifact.ensemble.scale, scorer.artifact.ensemble.history
    if relevant is None:
        relevant = scale.low + 0.75 * (scale.high - scale.low)
    liked = test.take(test.ratings >= np.float32(relevant))
    if not len(liked.users):
        raise BlendError(f"No test rating is {relevant:g} or more, so no list can hit. Lower --relevant.")
    users, positions = np.unique(liked.users, return_inverse=True)
    users *= users < history.n_users
    wanted = np.unique(_keys(positions, liked.items))
    items = supported(np.arange(1, history.n_items, dtype=np.int32), history.item_counts)
    found = find_lists(scorer, Audience(users), items, n, rank)
    return ListEvaluation(
        n=int(n),
        relevant=float(relevant),
        rank=rank,
        users=len(users),
        blend=_quality((lists[:3] for lists in found), wanted, n, history),
        popularity=_quality(_most_rated(history, users, n), wanted, n, history),
    )


def _keys(positions: Longs, items: Codes) -> Longs:
    return positions << 32 | items


def _quality(lists: Iterable[Entries], wanted: Longs, n: int, history: Ratings) -> ListQuality:
    n_wanted = np.bincount(wanted >> 32)
    hits, gains = np.zeros((2, len(n_wanted)))
    listed = np.zeros(history.n_items, bool)
    for positions, items, ranks in lists:
        keys = _keys(positions, items)
        hit = wanted[np.searchsorted(wanted, keys) % len(wanted)] == keys
        np.add.at(hits, positions[hit], 1)
        np.add.at(gains, positions[hit], 1 / np.log2(ranks[hit] + 1))
        listed[items] = True
    ideals = np.cumsum(1 / np.log2(np.arange(n_wanted.max()) + 2))[np.minimum(n_wanted, n) - 1]
    return ListQuality(
        precision=float(hits.mean() / n),
        recall=float(np.mean(hits / n_wanted)),
        ndcg=float(np.mean(gains / ideals)),
        coverage=float(listed[history.item_counts > 0].mean()),
    )


def _most_rated(history: Ratings, users: Codes, n: int) -> Iterator[Entries]:
    """For each user, the `n` items with the most ratings among those that they have not rated."""
    n_rated = int(np.count_nonzero(history.item_counts))
    popular = np.argsort(-history.item_counts, kind="stable").astype(np.int32)[:n_rated]
    for start, stop in even_blocks(len(users), max(BLOCK_CELLS // n_rated, 1)):
        block = users[start:stop]
        reach = popular[: n + history.user_counts[block].max()]
        unrated = rated_by(history, block)[:, reach].toarray() == 0
        ranks = unrated.cumsum(axis=1)
        rows, columns = np.nonzero(unrated & (ranks <= n))
        yield rows + start, reach[columns], ranks[rows, columns]

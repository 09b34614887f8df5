"""The quality of top-N lists over the whole catalogue, beside plain popularity."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import scipy

from base_models.core import BlendError, Codes, Longs, Pairs, Ratings, even_blocks
from base_models.core.events import top_quarter
from base_models.rankers.propensity import rated_by
from blend.ensemble import Artifact
from blend.ensemble.history import find_rows
from blend.evaluation.results import ListDifference, ListEvaluation, ListQuality, verdict_of
from blend.serving.lists.batches import find_lists
from blend.serving.lists.diversity import mean_diversity
from blend.serving.lists.eligible import Audience, supported
from blend.serving.lists.lister import ListOptions
from blend.serving.lists.search import BLOCK_CELLS
from blend.serving.lists.similarity import Similarity
from blend.serving.scoring import Scorer
from blend.stackers.list_metrics import ListScores, coverage, find_hits, score_lists
from blend.stackers.objective import mean_interval
from blend.tables import RatingTable

_COMPARED_LENGTH = 10
_DIVERSITY_USERS = 2000  # A sample of them is precise enough.
_USUAL_TOLERANCE = 0.01  # As a share of the old nDCG.


class Hits(NamedTuple):
    """The test events that lists should find."""

    users: pl.Series
    """Distinct ids."""
    owners: Longs
    """For each hit, its user's position among them."""
    items: pl.Series
    relevant: float | None

    @classmethod
    def of(cls, table: RatingTable, artifacts: Sequence[Artifact], relevant: float | None) -> Self:
        """Those that are new to all `artifacts`. With no rating, an event is a hit for a blend of lists."""
        rows, scale = table.rows, artifacts[0].rating_range
        if relevant is None and scale:
            relevant = top_quarter(*scale)
        is_hit = np.isnan(rows.values) & any(each.lists for each in artifacts)
        is_hit |= rows.values >= np.float32(-np.inf if relevant is None else relevant)
        users, items = table.users.decode(rows.users[is_hit]), table.items.decode(rows.items[is_hit])
        if not len(users):
            raise BlendError(f"No test rating is {relevant} or more, so no list can hit. Lower --relevant.")
        new = np.ones(len(users), bool)
        for each in artifacts:
            new &= find_rows(each.history, Pairs.of(each.users.encode(users), each.items.encode(items))) < 0
        if not new.any():
            raise BlendError(f"A blend was trained on all {len(new):,} of these events. Give unseen ones.")
        codes, owners = np.unique(rows.users[is_hit][new], return_inverse=True)
        return cls(table.users.decode(codes), owners, items.filter(new), relevant)

    def score(self, lists: Codes, artifact: Artifact) -> ListScores:
        """Items that the artifact does not know count as missed."""
        cells = np.ones(len(self.owners)), (self.owners, artifact.items.encode(self.items))
        return score_lists(find_hits(lists, scipy.sparse.csr_array(cells)), np.bincount(self.owners))


def judge_lists(scorer: Scorer, hits: Hits, options: ListOptions) -> ListEvaluation:
    """Means over the users with a hit to find."""
    artifact, history, n = scorer.artifact, scorer.artifact.history, options.n

    def quality(lists: Codes) -> ListQuality:
        scores = hits.score(lists, artifact)
        return ListQuality(
            precision=float(scores.precision.mean() * lists.shape[1] / n),
            recall=float(scores.recall.mean()),
            ndcg=float(scores.ndcg.mean()),
            coverage=coverage(lists, history.item_counts),
            diversity=mean_diversity(lists[:: len(lists) // _DIVERSITY_USERS + 1], Similarity.of(artifact)),
        )

    own = _lists(scorer, hits, options)
    users = artifact.users.encode(hits.users)
    popular = _most_popular(history, users * (users < history.n_users), own.shape[1])
    plain = quality(_lists(scorer, hits, replace(options, diversity=0))) if options.diversity else None
    return ListEvaluation(
        n=int(n),
        relevant=hits.relevant,
        rank=options.rank,
        users=len(users),
        blend=quality(own),
        undiversified=plain,
        popularity=quality(popular),
    )


def compare_lists(old: Scorer, new: Scorer, hits: Hits, tolerance: float | None) -> ListDifference:
    was, now = (
        hits.score(_lists(each, hits, ListOptions(_COMPARED_LENGTH)), each.artifact).ndcg
        for each in (old, new)
    )
    before, after, (low, high) = float(was.mean()), float(now.mean()), mean_interval(now - was)
    tolerance = _USUAL_TOLERANCE * before if tolerance is None else tolerance
    return ListDifference(
        users=len(was),
        old_ndcg=before,
        new_ndcg=after,
        difference=after - before,
        low=low,
        high=high,
        tolerance=tolerance,
        verdict=verdict_of(worse=high < 0 and before - after > tolerance, better=low > 0),
    )


def _lists(scorer: Scorer, hits: Hits, options: ListOptions) -> Codes:
    """Users by places, as `recommend` draws them by default."""
    artifact = scorer.artifact
    items = supported(artifact, artifact.listable, options.rank)
    width = min(options.n, max(len(artifact.items), int(np.bincount(hits.owners).max())))
    lists = np.zeros((len(hits.users), max(width, 0)), np.int32)
    for found in find_lists(scorer, Audience(artifact.users.encode(hits.users)), items, options):
        lists[found.positions, found.ranks - 1] = found.items
    return lists


def _most_popular(history: Ratings, users: Codes, n: int) -> Codes:
    """For each user, the `n` items with the most events among those that they have not seen."""
    n_known = int(np.count_nonzero(history.item_counts))
    popular = np.argsort(-history.item_counts, kind="stable").astype(np.int32)[:n_known]
    lists = np.zeros((len(users), n), np.int32)
    for start, stop in even_blocks(len(users), max(BLOCK_CELLS // n_known, 1)):
        block = users[start:stop]
        reach = popular[: n + history.user_counts[block].max()]
        unseen = rated_by(history, block)[:, reach].toarray() == 0
        ranks = unseen.cumsum(axis=1)
        rows, columns = np.nonzero(unseen & (ranks <= n))
        lists[rows + start, ranks[rows, columns] - 1] = reach[columns]
    return lists

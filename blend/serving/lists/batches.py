"""Lists for any number of users, as a stream of tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np
import polars as pl

from base_models.core import BlendError, Codes, Pairs, even_blocks, unknown_name
from base_models.rankers.propensity import rated_by
from blend.ensemble import Artifact, Ensemble, ListEnsemble
from blend.serving.lists.eligible import Audience, is_stacked, read_request, support
from blend.serving.lists.search import Lists, Rank, Search
from blend.serving.scoring import Scorer
from blend.tables.id_lists import Ids

USERS_PER_TASK = 256


def recommend_batches(
    scorer: Scorer,
    users: Ids | None = None,
    n: int = 10,
    allow: Ids | None = None,
    deny: Ids | None = None,
    min_support: int | None = None,
    rank: Rank = "likely",
) -> Iterator[pl.DataFrame]:
    """Tables of `user`, `item`, `rank`, any `prediction`, and `score`, by user. There is at least one."""
    artifact = scorer.artifact
    ids, audience, items = read_request(artifact, users, allow, deny, min_support, rank, scorer.progress.say)
    scorer.progress.say(f"Choosing from {len(items):,} of the {len(artifact.items) - 1:,} items.")
    if n_unknown := np.count_nonzero(support(artifact, "user")[audience.users] == 0):
        scorer.progress.say(f"{n_unknown:,} of the {len(ids):,} users are unknown.")
    if not artifact.lists:
        scorer.progress.say("These lists follow a quick rule. For better ones, train with --task both.")
    for lists in find_lists(scorer, audience, items, n, rank):
        table = {
            "user": ids.gather(lists.positions),
            "item": artifact.items.decode(lists.items),
            "rank": lists.ranks,
        }
        if lists.predictions is not None:
            table["prediction"] = artifact.ensemble.scale.clip(lists.predictions)
        yield pl.DataFrame(table | {"score": lists.scores})


def find_lists(scorer: Scorer, audience: Audience, items: Codes, n: int, rank: Rank) -> Iterator[Lists]:
    """The same on codes. Each partition of the users is a task for the blend's runner."""
    if not isinstance(n, int | np.integer) or n < 1:
        raise BlendError(f"The length of a list is {n!r}. Give a whole number from 1.")
    if rank not in get_args(Rank):
        raise unknown_name("rank", str(rank), get_args(Rank))
    artifact, n_users = scorer.artifact, len(audience.users)
    blocks = even_blocks(n_users, USERS_PER_TASK) or [(0, 0)]
    with scorer.progress.bar("Listing", n_users or 1) as show:
        search: Search | StackedLists
        if artifact.lists and is_stacked(artifact, rank):
            search = StackedLists(artifact.lists, artifact.ratings, items, n)
        else:
            search, audience = Search.of(artifact.ensemble, items, n, rank), _without_seen(artifact, audience)
        results = scorer.runner.map(_lists, search, (audience.take(slice(*block)) for block in blocks))
        for lists, (start, stop) in zip(results, blocks, strict=True):
            yield lists._replace(positions=lists.positions + start)
            show(stop)


@dataclass(frozen=True, eq=False)
class StackedLists:
    """All that a worker needs to make stacked lists of `items`, with their predicted ratings."""

    ensemble: ListEnsemble
    ratings: Ensemble | None
    items: Codes
    n: int

    def lists(self, audience: Audience) -> Lists:
        eligible = np.zeros(self.ensemble.events.n_items, bool)
        eligible[self.items] = True
        top = self.ensemble.top(audience.users, self.n, eligible, audience.allowed, audience.denied)
        positions, places = np.nonzero(top.items)
        items, scores, predictions = top.items[positions, places], top.scores[positions, places], None
        if self.ratings and not self.ratings.outside_names:
            predictions = self.ratings.score(Pairs.of(audience.users[positions], items)).values
        return Lists(positions, items, places + 1, scores.astype(np.float64), predictions)


def _lists(search: Search | StackedLists, audience: Audience) -> Lists:
    return search.lists(audience)


def _without_seen(artifact: Artifact, audience: Audience) -> Audience:
    """The rating models know nothing of the events with no rating, so each user is denied theirs."""
    events = artifact.lists.events if artifact.lists else artifact.unrated
    if events is None:
        return audience
    seen = rated_by(events, audience.users * (audience.users < events.n_users))
    seen.resize(len(audience.users), len(artifact.items))
    return audience._replace(denied=seen if audience.denied is None else seen + audience.denied)

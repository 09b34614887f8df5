"""Lists for any number of users, as a stream of tables."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from base_models.core import Codes, even_blocks
from blend.serving.lists.eligible import Audience, read_request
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
    """Tables of `user`, `item`, `rank` and `prediction`, in the order of `users`. There is at least one."""
    artifact = scorer.artifact
    ids, audience, items = read_request(artifact, users, allow, deny, min_support, scorer.progress.say)
    scorer.progress.say(f"Choosing from {len(items):,} of the {len(artifact.items) - 1:,} items.")
    if n_unknown := np.count_nonzero(artifact.ensemble.history.user_counts[audience.users] == 0):
        scorer.progress.say(f"{n_unknown:,} of the {len(ids):,} users are unknown.")
    for lists in find_lists(scorer, audience, items, n, rank):
        yield pl.DataFrame(
            {
                "user": ids.gather(lists.positions),
                "item": artifact.items.decode(lists.items),
                "rank": lists.ranks,
                "prediction": artifact.ensemble.scale.clip(lists.scores),
            }
        )


def find_lists(scorer: Scorer, audience: Audience, items: Codes, n: int, rank: Rank) -> Iterator[Lists]:
    """The same on codes. Each partition of the users is a task for the blend's runner."""
    blocks = even_blocks(len(audience.users), USERS_PER_TASK) or [(0, 0)]
    with scorer.progress.bar("Listing", len(audience.users) or 1) as show:
        search = Search.of(scorer.artifact.ensemble, items, n, rank)
        results = scorer.runner.map(Search.lists, search, (audience.take(slice(*block)) for block in blocks))
        for lists, (start, stop) in zip(results, blocks, strict=True):
            yield lists._replace(positions=lists.positions + start)
            show(stop)

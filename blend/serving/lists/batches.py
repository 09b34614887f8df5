"""Lists for any number of users, as a stream of tables."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from base_models.core.arrays import Codes
from base_models.core.threads import even_blocks
from blend.serving.lists.eligible import Ids, chosen_users, eligible_items
from blend.serving.lists.search import Lists, Rank, Search
from blend.serving.scoring import Scorer

USERS_PER_TASK = 256


def recommend_batches(
    scorer: Scorer,
    users: Ids | None = None,
    n: int = 10,
    allow: Ids | None = None,
    deny: Ids | None = None,
    min_support: int | None = None,
    rank: Rank = "rating",
) -> Iterator[pl.DataFrame]:
    """Tables of `user`, `item`, `rank` and `prediction`, in the order of `users`. There is at least one."""
    artifact = scorer.artifact
    ids, codes = chosen_users(artifact, users)
    items = eligible_items(artifact, allow, deny, min_support)
    scorer.progress.say(f"Choosing from {len(items):,} of the {len(artifact.items) - 1:,} items.")
    if n_unknown := np.count_nonzero(artifact.ensemble.history.user_counts[codes] == 0):
        scorer.progress.say(f"{n_unknown:,} of the {len(codes):,} users are unknown, and share one list.")
    for lists in find_lists(scorer, codes, items, n, rank):
        yield pl.DataFrame(
            {
                "user": ids.gather(lists.positions),
                "item": artifact.items.decode(lists.items),
                "rank": lists.ranks,
                "prediction": artifact.ensemble.scale.clip(lists.scores),
            }
        )


def find_lists(scorer: Scorer, users: Codes, items: Codes, n: int, rank: Rank) -> Iterator[Lists]:
    """The same on codes. Each partition of the users is a task for the blend's runner."""
    blocks = even_blocks(len(users), USERS_PER_TASK) or [(0, 0)]
    with scorer.progress.bar("Listing", len(users) or 1) as show:
        search = Search.of(scorer.artifact.ensemble, items, n, rank)
        results = scorer.runner.map(Search.lists, search, (users[start:stop] for start, stop in blocks))
        for lists, (start, stop) in zip(results, blocks, strict=True):
            yield lists._replace(positions=lists.positions + start)
            show(stop)

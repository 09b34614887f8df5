"""Lists for any number of users, as a stream of tables."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from base_models.core.arrays import Codes
from base_models.core.threads import even_blocks
from blend.model import Blend, Ids, Rank
from blend.recommending.eligible import chosen_users, eligible_items
from blend.recommending.search import Lists, Search

USERS_PER_TASK = 256


def recommend_batches(
    blend: Blend,
    users: Ids | None = None,
    n: int = 10,
    *,
    allow: Ids | None = None,
    deny: Ids | None = None,
    min_support: int | None = None,
    rank: Rank = "rating",
) -> Iterator[pl.DataFrame]:
    """Tables of `user`, `item`, `rank` and `prediction`, in the order of `users`. There is at least one."""
    fitted = blend.fitted
    ids, codes = chosen_users(fitted, users)
    items = eligible_items(fitted, allow, deny, min_support)
    blend.progress.say(f"Choosing from {len(items):,} of the {len(fitted.items) - 1:,} items.")
    if n_unknown := np.count_nonzero(fitted.ensemble.history.user_counts[codes] == 0):
        blend.progress.say(f"{n_unknown:,} of the {len(codes):,} users are unknown, and share one list.")
    for lists in find_lists(blend, codes, items, n, rank):
        yield pl.DataFrame(
            {
                "user": ids.gather(lists.owners),
                "item": fitted.items.decode(lists.items),
                "rank": lists.ranks,
                "prediction": fitted.ensemble.scale.clip(lists.scores),
            }
        )


def find_lists(blend: Blend, users: Codes, items: Codes, n: int, rank: Rank) -> Iterator[Lists]:
    """The same on codes. Each partition of the users is a task for the blend's runner."""
    blocks = even_blocks(len(users), USERS_PER_TASK) or [(0, 0)]
    with blend.working() as runner, blend.progress.bar("Listing", len(users) or 1) as show:
        search = Search.of(blend.fitted.ensemble, items, n, rank)
        results = runner.map(Search.lists, search, (users[start:stop] for start, stop in blocks))
        for lists, (start, stop) in zip(results, blocks, strict=True):
            yield lists._replace(owners=lists.owners + start)
            show(stop)

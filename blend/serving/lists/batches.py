"""Lists for any number of users, as a stream of tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from base_models.core import Codes, even_blocks
from blend.ensemble import Artifact
from blend.serving.lists.eligible import Audience, Limits, read_request, support
from blend.serving.lists.lister import Lister, ListOptions, with_seen_denied
from blend.serving.lists.search import Lists
from blend.serving.scoring import Scorer
from blend.tables import Columns, Source
from blend.tables.id_lists import Ids

USERS_PER_TASK = 256


def recommend_batches(
    scorer: Scorer,
    users: Ids | None,
    history: Source | None,
    columns: Columns,
    limits: Limits,
    options: ListOptions,
) -> Iterator[pl.DataFrame]:
    """Tables of `user` and the `list_columns`, by user. There is at least one."""
    artifact, say = scorer.artifact, scorer.progress.say
    table = None if history is None else artifact.read(history, columns, need_rating=False)
    ids, audience, items = read_request(artifact, users, table, limits, options.rank, say)
    say(f"Choosing from {len(items):,} of the {len(artifact.items) - 1:,} items.")
    n_events = support(artifact, "user")[audience.users] + (audience.added.lengths if audience.added else 0)
    if n_unknown := np.count_nonzero(n_events == 0):
        say(f"{n_unknown:,} of the {len(ids):,} users are unknown.")
    if not artifact.lists:
        say("These lists follow a quick rule. For better ones, train with --task both.")
    for lists in find_lists(scorer, audience, items, options):
        yield pl.DataFrame([ids.gather(lists.positions).alias("user"), *list_columns(artifact, lists)])


def find_lists(scorer: Scorer, audience: Audience, items: Codes, options: ListOptions) -> Iterator[Lists]:
    """The same on codes. Each partition of the users is a task for the blend's runner."""
    artifact, n_users = scorer.artifact, len(audience.users)
    blocks = even_blocks(n_users, USERS_PER_TASK) or [(0, 0)]
    with scorer.progress.bar("Listing", n_users or 1) as show:
        lister, audience = Lister.of(artifact, items, options), with_seen_denied(artifact, audience, options)
        results = scorer.runner.map(
            Lister.lists, lister, (audience.take(np.arange(*block)) for block in blocks)
        )
        for lists, (start, stop) in zip(results, blocks, strict=True):
            yield lists._replace(positions=lists.positions + start)
            show(stop)


def list_columns(artifact: Artifact, lists: Lists) -> list[pl.Series]:
    """`item`, `rank`, any `prediction`, `score`, any `title`, and any `why` with its `why_titles`."""
    columns: dict[str, Any] = {"item": artifact.items.decode(lists.items), "rank": lists.ranks}
    if lists.predictions is not None:
        columns["prediction"] = artifact.ensemble.finish(lists.predictions)
    columns["score"] = lists.scores
    if artifact.item_titles:
        columns["title"] = artifact.titles(lists.items)
    if lists.reasons is not None:
        columns["why"] = _in_rows(artifact.items.decode(lists.reasons.ravel()), lists.reasons)
        if artifact.item_titles:
            columns["why_titles"] = _in_rows(artifact.titles(lists.reasons.ravel()), lists.reasons)
    return [pl.Series(name, cells) for name, cells in columns.items()]


def _in_rows(cells: pl.Series, codes: Codes) -> pl.Series:
    """A list for each row of `codes`, of the cells that stand where it is not `UNKNOWN`."""
    rows = cells.reshape(codes.shape).arr.to_list()
    return rows.list.head(pl.lit(pl.Series(np.count_nonzero(codes, axis=1))))

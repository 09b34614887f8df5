"""The items most like each of some items, as a stream of tables."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from base_models.core import BlendError, Codes, Floats, Longs, Mask, even_blocks, serial_blas, top_k
from blend.ensemble import Artifact
from blend.serving.lists.eligible import encode_checked, require_length, support
from blend.serving.lists.search import BLOCK_CELLS
from blend.serving.lists.similarity import Similarity
from blend.serving.scoring import Scorer
from blend.tables import read_ids
from blend.tables.id_lists import Ids


def similar_batches(scorer: Scorer, items: Ids | None, n: int) -> Iterator[pl.DataFrame]:
    """Tables of `item`, `similar`, `rank` and `score`, and any titles. There is at least one."""
    require_length(n)
    artifact, similarity = scorer.artifact, Similarity.of(scorer.artifact)
    codes = artifact.listable if items is None else _asked_for(artifact, items)
    if n_skipped := np.count_nonzero(~similarity.described[codes]):
        scorer.progress.say(f"Of {len(codes):,} items, {n_skipped:,} are unknown or have nothing to go by.")
    codes = codes[similarity.described[codes]]
    listable = np.isin(np.arange(len(artifact.items)), artifact.listable)
    ties = np.argsort(-support(artifact, "item"), kind="stable").astype(np.int32)
    blocks = even_blocks(len(codes), max(4 * BLOCK_CELLS // len(ties), 64)) or [(0, 0)]
    shared = similarity, listable, ties, min(int(n), len(ties))
    with scorer.progress.bar("Comparing", len(blocks)) as show:
        found = scorer.runner.map(_nearest, shared, (codes[start:stop] for start, stop in blocks))
        for done, (own, others, ranks, scores) in enumerate(found, start=1):
            ids = {"item": artifact.items.decode(own), "similar": artifact.items.decode(others)}
            titles = {"title": own, "similar_title": others} if artifact.item_titles else {}
            named = {name: artifact.titles(column) for name, column in titles.items()}
            yield pl.DataFrame(ids | {"rank": ranks, "score": scores.astype(np.float64)} | named)
            show(done)


def _asked_for(artifact: Artifact, items: Ids) -> Codes:
    ids = read_ids(items, "item", artifact.columns)
    codes = encode_checked(ids, "item", artifact.items)
    if len(codes) and not codes.any():
        raise BlendError(
            f"The blend knows none of these items, such as {ids[0]!r}. Add new ones with `update`."
        )
    return codes


def _nearest(shared: tuple[Similarity, Mask, Codes, int], items: Codes) -> tuple[Codes, Codes, Longs, Floats]:
    similarity, listable, ties, n = shared
    with serial_blas:
        scores = similarity.to_all(items)
    allowed = listable & (scores != 0)
    allowed[np.arange(len(items)), items] = False
    best = top_k(scores, allowed, n, ties)
    rows, places = np.nonzero(best)
    return items[rows], best[rows, places], places + 1, scores[rows, best[rows, places]]

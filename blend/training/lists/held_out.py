"""The rankers' lists and candidates for held-out queries."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from base_models.core import Codes, Doubles, Floats, Longs, Mask, Ranker, parallel_map
from blend.ensemble.candidates import N_CANDIDATES, TOP, Rankings, history_blocks
from blend.stackers.list_metrics import find_hits, score_lists
from blend.stackers.lists import Candidates
from blend.training.lists.queries import Queries

Answer = TypeVar("Answer")

N_PARTS = 3
"""Users fall into so many parts at random. A stacker is judged on one part after fitting the others."""
_SHARE_QUERIES = 500
_SHARE_DEPTH = 30


class HeldOut(NamedTuple):
    """A row for each query."""

    users: Codes
    folds: Longs
    final: Mask
    n_wanted: Longs
    lists: Codes
    """Queries by rankers by places: each ranker's own best."""
    list_hits: Mask
    items: Codes
    features: Floats
    hits: Mask

    @property
    def useful(self) -> Mask:
        """The queries with a hit among their candidates. The others teach a stacker nothing."""
        return np.asarray(self.hits.any(axis=1))

    def take(self, queries: Mask) -> "HeldOut":
        return HeldOut._make(column[queries] for column in self)

    def candidates(self, queries: Longs) -> Candidates:
        return Candidates(self.items[queries], self.features[queries])


@dataclass(frozen=True, eq=False)
class FittedFold:
    """One fold's rankers, and the queries that were held out of them."""

    number: int
    rankers: Sequence[Ranker]
    queries: Queries

    def shares(self, among: Mask) -> Doubles:
        """Each ranker's part of the candidates, in proportion to its recall on some queries `among`."""

        def found(rows: Longs) -> Doubles:
            rankings = Rankings.of(self._stacked, self.queries.histories(rows))
            wanted = self.queries.wanted[rows]
            lists = rankings.best(rankings.unseen & self._known, [_SHARE_DEPTH] * len(rankings.rankers))
            n_wanted = np.diff(wanted.indptr)
            return np.array([score_lists(find_hits(own, wanted), n_wanted).recall.sum() for own in lists])

        sample = np.flatnonzero(among)[:: np.count_nonzero(among) // _SHARE_QUERIES + 1]
        # Each is credited with a little, so that none is left without a turn.
        recalls = np.sum([np.full(len(self._stacked), 0.5), *self._by_blocks(found, sample)], axis=0)
        return np.asarray(recalls / recalls.sum())

    def ask(self, among: Mask, shares: Doubles, attributes: list[Longs]) -> list[HeldOut]:
        """Lists and labelled candidates for the queries `among`, if they are judged or useful."""

        def answer(rows: Longs) -> HeldOut:
            rankings = Rankings.of(self.rankers, self.queries.histories(rows))
            allowed, wanted = rankings.unseen & self._known, self.queries.wanted[rows]
            lists = np.stack(rankings.best(allowed, [TOP] * len(self.rankers)), axis=1)
            candidates = rankings.stacked().candidates(allowed, shares, N_CANDIDATES, attributes)
            held = HeldOut(
                self.queries.users[rows],
                np.full(len(rows), self.number),
                self.queries.final[rows],
                np.diff(wanted.indptr).astype(np.int64),
                lists,
                find_hits(lists.reshape(len(rows), -1), wanted).reshape(lists.shape),
                *candidates,
                find_hits(candidates.items, wanted),
            )
            return held.take(held.final | held.useful)

        return self._by_blocks(answer, np.flatnonzero(among))

    @property
    def _stacked(self) -> list[Ranker]:
        return [ranker for ranker in self.rankers if ranker.stacked]

    @cached_property
    def _known(self) -> Mask:
        """The items that may be listed. Any other has a code only because it was held out."""
        events = self.rankers[0].events_
        described = events.item_features is not None and np.diff(events.item_features.indptr) > 0
        return np.asarray((events.item_counts > 0) | described)

    def _by_blocks(self, work: Callable[[Longs], Answer], rows: Longs) -> list[Answer]:
        blocks = history_blocks(len(rows), self.queries.timelines.n_items)
        return parallel_map(work, [rows[start:stop] for start, stop in blocks])


def draw_candidates(
    folds: list[FittedFold], parts: Longs, attributes: list[Longs]
) -> tuple[HeldOut, Doubles]:
    """Every query's candidates, and the rankers' shares for serving.

    A part's shares are measured on the next part, so that no event has a say in its own candidates.
    """
    all_shares = [
        folds[0].shares(parts[folds[0].queries.users] == (part + 1) % N_PARTS) for part in range(N_PARTS)
    ]
    blocks = (
        block
        for part, shares in enumerate(all_shares)
        for fold in folds
        for block in fold.ask(parts[fold.queries.users] == part, shares, attributes)
    )
    n_queries = sum(len(fold.queries) for fold in folds)
    return _join(blocks, n_queries, len(folds[0].rankers)), np.mean(all_shares, axis=0)


def _join(blocks: Iterable[HeldOut], most: int, n_rankers: int) -> HeldOut:
    """The blocks' queries together, without holding all of them twice. There may be none."""
    columns, n_filled = list[NDArray[Any]](), 0
    for block in blocks:
        columns = columns or [np.empty((most, *own.shape[1:]), own.dtype) for own in block]
        for column, own in zip(columns, block, strict=True):
            column[n_filled : n_filled + len(block.users)] = own
        n_filled += len(block.users)
    if columns:
        return HeldOut._make(column[:n_filled] for column in columns)
    codes, numbers = np.zeros(0, np.int32), np.zeros(0, np.int64)
    lists, items = codes.reshape(0, n_rankers, TOP), codes.reshape(0, N_CANDIDATES)
    return HeldOut(
        codes, numbers, codes > 0, numbers, lists, lists > 0, items, items.astype(np.float32), items > 0
    )

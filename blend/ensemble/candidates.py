"""From rankers to candidates and their features: one path for training and for serving."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from base_models.core import (
    UNKNOWN,
    Codes,
    Doubles,
    Events,
    Floats,
    Histories,
    Longs,
    Mask,
    Ranker,
    even_blocks,
    kernel,
    top_k,
)
from blend.stackers.lists import Candidates

N_CANDIDATES = 100
TOP = 10
"""The length of the lists that are judged, and the rank whose score the others are measured against."""

_BLOCK_CELLS = 1 << 21
_MOST_ATTRIBUTES = 24


def history_blocks(n_histories: int, n_items: int, width: int = N_CANDIDATES) -> list[tuple[int, int]]:
    """Ranges of histories whose scores one thread may hold at once."""
    return even_blocks(n_histories, int(np.clip(_BLOCK_CELLS // (n_items + 10 * width), 16, 128)))


def common_attributes(events: Events) -> list[Longs]:
    """The columns of the users' and of the items' attributes that the most rows have."""
    return [
        np.zeros(0, np.int64)
        if features is None
        else np.argsort(-np.bincount(features.indices), kind="stable")[:_MOST_ATTRIBUTES]
        for features in (events.user_features, events.item_features)
    ]


def unseen_items(histories: Histories) -> Mask:
    """Histories by items: true for each item that the history lacks."""
    unseen = np.ones((len(histories), histories.n_items), bool)
    unseen[histories.owners, histories.items] = unseen[:, UNKNOWN] = False
    return unseen


@dataclass(frozen=True, eq=False)
class Rankings:
    """What some rankers, all fitted on `events`, make of a block of histories."""

    events: Events
    rankers: Sequence[Ranker]
    histories: Histories
    scores: list[Floats]
    unseen: Mask

    @classmethod
    def of(cls, rankers: Sequence[Ranker], histories: Histories) -> Self:
        scores = [ranker.score(histories) for ranker in rankers]
        return cls(rankers[0].events_, rankers, histories, scores, unseen_items(histories))

    def best(self, allowed: Mask, depths: Sequence[int]) -> list[Codes]:
        """Each ranker's own lists of `allowed` items, to its depth."""
        ties = self.events.by_popularity
        return [
            top_k(scores, allowed, depth, ties) for scores, depth in zip(self.scores, depths, strict=True)
        ]

    def candidates(self, allowed: Mask, shares: Doubles, width: int, attributes: list[Longs]) -> Candidates:
        """Up to `width` of the `allowed` items for each history, with their features.

        Rankers take turns in proportion to their `shares`. The features do not depend on what is allowed.
        """
        # Lists overlap, so each is read well past its share. The leader's alone can fill every place.
        depths = np.ceil(width * shares / shares.max()).astype(int).tolist()
        turns = np.concatenate(
            [(np.arange(n) + 0.5) / share for n, share in zip(depths, shares, strict=True)]
        )
        offered = np.hstack(self.best(allowed, depths))[:, np.argsort(turns, kind="stable")]
        items = _first_distinct(np.ascontiguousarray(offered), width, self.events.n_items)
        columns = [*self._ranker_features(items), *self._context(items, attributes)]
        features = np.empty((len(columns), *items.shape), np.float32)
        for feature, column in zip(features, columns, strict=True):
            feature[:] = column
        return Candidates(items, np.ascontiguousarray(features.transpose(1, 2, 0)))

    def _ranker_features(self, items: Codes) -> list[Floats]:
        """Each ranker's score, that score over its tenth best for the history, and its signals."""
        columns, rows = [], np.arange(len(items))[:, None]
        tops = self.best(self.unseen, [TOP] * len(self.rankers))
        for ranker, scores, top in zip(self.rankers, self.scores, tops, strict=True):
            own, best, tenth = scores[rows, items], scores[rows, top[:, :1]], scores[rows, top[:, -1:]]
            size = np.maximum(np.abs(tenth), 0.02 * np.abs(best)) + np.float32(1e-12)
            columns += [own, np.clip(own / size, -100, 100), *ranker.signals(self.histories, items).values()]
        return columns

    def _context(self, items: Codes, attributes: list[Longs]) -> list[Floats | Doubles]:
        events, histories = self.events, self.histories
        columns = [np.log1p(histories.lengths)[:, None], np.log1p(events.item_counts[items])]
        user_columns, item_columns = attributes
        if len(user_columns):
            known = histories.features
            values = (
                np.zeros((len(items), len(user_columns)))
                if known is None
                else known[:, user_columns].toarray()
            )
            columns += list(values.T[:, :, None])
        if len(item_columns) and events.item_features is not None:
            values = events.item_features[items.ravel()][:, item_columns].toarray()
            columns += list(values.T.reshape(-1, *items.shape))
        return columns


@kernel
def _first_distinct(offered: Codes, width: int, n_items: int) -> Codes:
    items = np.zeros((len(offered), width), np.int32)
    taken_by = np.full(n_items, -1, np.int32)
    for row in range(len(offered)):
        n_taken = 0
        for item in offered[row]:
            if item != UNKNOWN and taken_by[item] != row and n_taken < width:
                items[row, n_taken], taken_by[item] = item, row
                n_taken += 1
    return items

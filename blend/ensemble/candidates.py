"""From rankers to candidates and their features: one path for training and for serving."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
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
    allocating_kernel,
    even_blocks,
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
    return even_blocks(n_histories, min(max(_BLOCK_CELLS // (n_items + 10 * width), 16), 128))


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

    def stacked(self) -> Self:
        """Without the rankers that are only rivals of the stack."""
        kept = [number for number, ranker in enumerate(self.rankers) if ranker.stacked]
        return replace(self, rankers=[self.rankers[n] for n in kept], scores=[self.scores[n] for n in kept])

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
        depths, turns = _turns(tuple(shares.tolist()), width)
        offered = np.concatenate(self.best(allowed, depths), axis=1).take(turns, axis=1)
        return self.described(_first_distinct(offered, width, self.events.n_items), attributes)

    def described(self, items: Codes, attributes: list[Longs]) -> Candidates:
        """`items`, which has a row for each history, with their features."""
        columns = [*self._ranker_features(items), *self._context(items, attributes)]
        features = np.empty((len(columns), *items.shape), np.float32)
        for feature, column in zip(features, columns, strict=True):
            feature[:] = column
        return Candidates(items, np.ascontiguousarray(features.transpose(1, 2, 0)))

    def _ranker_features(self, items: Codes) -> list[Floats]:
        """Each ranker's score, that score over its tenth best for the history, and its signals."""
        tops, rows = self.best(self.unseen, [TOP] * len(self.rankers)), np.arange(len(items))[:, None]
        read = np.array(
            [
                scores[rows, np.concatenate([items, top], axis=1)]
                for scores, top in zip(self.scores, tops, strict=True)
            ]
        )
        own, best, tenth = read[..., :-TOP], read[..., -TOP, None], read[..., -1:]
        sizes = np.maximum(np.abs(tenth), 0.02 * np.abs(best)) + np.float32(1e-12)
        columns = []
        for ranker, *scores in zip(self.rankers, own, np.clip(own / sizes, -100, 100), strict=True):
            columns += [*scores, *ranker.signals(self.histories, items).values()]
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


@lru_cache
def _turns(shares: tuple[float, ...], width: int) -> tuple[list[int], Longs]:
    """How far each ranker's list is read, and the order in which the places of all the lists are taken."""
    # Lists overlap, so each is read well past its share. The leader's alone can fill every place.
    depths = [math.ceil(width * share / max(shares)) for share in shares]
    turns = [(np.arange(depth) + 0.5) / share for depth, share in zip(depths, shares, strict=True)]
    return depths, np.argsort(np.concatenate(turns), kind="stable")


@allocating_kernel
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

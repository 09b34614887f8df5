"""Judging rankers and stackers on users that the stackers did not fit."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from base_models.core import Codes, Doubles, Longs, Mask, Ranker, even_blocks, parallel_map
from blend.ensemble import ListValidation
from blend.ensemble.candidates import TOP
from blend.ensemble.list_ensemble import stacked
from blend.stackers import ListStacker
from blend.stackers.list_metrics import coverage, score_lists
from blend.training.lists.held_out import N_PARTS, HeldOut

_ENOUGH_JUDGED = 1500


class Split(NamedTuple):
    fit: Mask
    judged: Longs


class JudgedLists(NamedTuple):
    """A ranker's or a stacker's lists for the judged queries."""

    name: str
    role: str
    items: Codes
    hits: Mask
    seconds: float = 0.0


def split_users(held: HeldOut, parts: Longs, by_period: bool) -> list[Split]:
    """As many splits as it takes to judge enough queries, given each query's part.

    With `by_period`, each part is judged in a fold of its own. The stacker does not fit that fold either, or
    it would learn which items were about to be popular. Periods differ widely, so all of them are judged.
    """
    splits: list[Split] = []
    periods = np.unique(held.folds)
    for part in range(N_PARTS):
        fit, judged = held.useful & (parts != part), held.final & (parts == part)
        if by_period and len(periods) > 1:
            own = held.folds == periods[part % len(periods)]
            fit, judged = fit & ~own, judged & own
        if judged.any() and (by_period or sum(len(split.judged) for split in splits) < _ENOUGH_JUDGED):
            splits.append(Split(fit, np.flatnonzero(judged)))
    return splits


def fit_stacker(stacker: ListStacker, held: HeldOut, among: Mask) -> tuple[ListStacker, float]:
    """A copy fitted on the queries `among`, and its seconds."""
    started, queries = time.perf_counter(), np.flatnonzero(among)
    return stacker.unfitted().fit(held.candidates(queries), held.hits[queries]), time.perf_counter() - started


def judge(
    held: HeldOut,
    splits: list[Split],
    rankers: Sequence[Ranker],
    stackers: Sequence[ListStacker],
    item_counts: Longs,
) -> ListValidation:
    """The leaderboard, without the rankers' seconds. Each user counts once, and of equals the first wins.

    Stackers take part only if every split has something to teach them.
    """
    judged = np.concatenate([np.zeros(0, np.int64), *(split.judged for split in splits)])
    everyone = [
        JudgedLists(ranker.label, "ranker", held.lists[judged, number], held.list_hits[judged, number])
        for number, ranker in enumerate(rankers)
    ]
    if splits and all(split.fit.any() for split in splits):
        # Stackers are listed simplest first, so the slow ones start first.
        everyone += parallel_map(lambda stacker: _cross_validate(stacker, held, splits), stackers[::-1])[::-1]
    users, owners = np.unique(held.users[judged], return_inverse=True)

    def by_user(hits: Mask) -> list[Doubles]:
        scores = score_lists(hits, held.n_wanted[judged])
        return [np.bincount(owners, values) / np.bincount(owners) for values in (scores.ndcg, scores.recall)]

    def mean(values: Doubles) -> float:
        return float(values.sum() / max(len(users), 1))

    figures = {each.name: by_user(each.hits) for each in everyone}
    everyone.sort(key=lambda each: -mean(figures[each.name][0]))
    served, best_ranker = everyone[0], next(each for each in everyone if each.role == "ranker")
    inputs = [ranker.label for ranker in rankers if ranker.stacked and served.role == "stacker"]
    entries = [
        {
            "name": each.name,
            "role": each.role,
            "ndcg": mean(figures[each.name][0]),
            "recall": mean(figures[each.name][1]),
            "coverage": coverage(each.items, item_counts),
            "seconds": each.seconds,
            "used": each is served or each.name in inputs,
        }
        for each in everyone
    ]
    return ListValidation(
        entries=entries,
        served=served.name,
        best_ranker=best_ranker.name,
        candidate_recall=mean(by_user(held.hits[judged])[1]),
        users=users,
        served_ndcg=figures[served.name][0],
        best_ranker_ndcg=figures[best_ranker.name][0],
    )


def _cross_validate(stacker: ListStacker, held: HeldOut, splits: list[Split]) -> JudgedLists:
    lists, hits, seconds = [], [], 0.0
    for split in splits:
        fitted, taken = fit_stacker(stacker, held, split.fit)
        seconds += taken
        for start, stop in even_blocks(len(split.judged), 256):
            queries = split.judged[start:stop]
            lists.append(stacked(fitted, held.candidates(queries), TOP).items)
            found = np.where(held.hits[queries], held.items[queries], -1)
            hits.append((lists[-1][:, :, None] == found[:, None, :]).any(axis=2))
    return JudgedLists(stacker.label, "stacker", np.concatenate(lists), np.concatenate(hits), seconds)

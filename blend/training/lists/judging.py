"""Judging rankers and stackers on users that the stackers did not fit."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from base_models.core.arrays import Codes, Doubles, Longs, Mask
from base_models.core.threads import even_blocks, parallel_map
from blend.ensemble.candidates import TOP
from blend.ensemble.list_ensemble import stacked
from blend.ensemble.list_validation import ListValidation
from blend.stackers.list_metrics import coverage, score_lists
from blend.stackers.list_stackers import ListStacker
from blend.training.lists.held_out import HeldOut

N_PARTS = 3
"""Users are dealt into so many parts. A stacker is judged on one after fitting the others."""
_ENOUGH_JUDGED = 1500
_MOST_FITTED = 15_000


class Lists(NamedTuple):
    """One entrant's lists for the judged queries."""

    items: Codes
    hits: Mask


class Contest(NamedTuple):
    judged: Longs
    lists: dict[str, Lists]
    stackers: dict[str, ListStacker]
    """Fitted on all queries."""
    seconds: Counter[str]


def fit_stackers(
    held: HeldOut, parts: Longs, names: Sequence[str], stackers: Sequence[ListStacker], forward: bool
) -> Contest:
    """Fit the stackers, and gather their lists and those of the rankers `names` for the same queries.

    `parts` has each query's part. With `forward`, the first fold is judged and the older ones are fitted.
    """
    useful = held.hits.any(axis=1)
    forward = forward and bool(held.folds.any())
    splits: list[tuple[Mask, Longs]] = []
    for part in range(N_PARTS):
        fit, judged = useful & (parts != part), held.final & (parts == part)
        if forward:
            fit, judged = fit & (held.folds > 0), judged & (held.folds == 0)
        if judged.any() and sum(len(rows) for _, rows in splits) < _ENOUGH_JUDGED:
            splits.append((fit, np.flatnonzero(judged)))
    if not splits or not all(fit.any() for fit, _ in splits):
        stackers = []
    judged_rows = np.concatenate([np.zeros(0, np.int64), *(rows for _, rows in splits)])
    lists = {
        name: Lists(held.lists[judged_rows, number], held.list_hits[judged_rows, number])
        for number, name in enumerate(names)
    }

    def run(task: tuple[ListStacker, Mask]) -> tuple[ListStacker, float]:
        started, rows = time.perf_counter(), np.flatnonzero(task[1])
        if len(rows) > _MOST_FITTED:
            rows = rows[np.linspace(0, len(rows) - 1, _MOST_FITTED).astype(int)]
        return task[0].unfitted().fit(held.candidates(rows), held.hits[rows]), time.perf_counter() - started

    # Stackers are listed simplest first, so the slow ones start first.
    tasks = [(stacker, rows) for stacker in reversed(stackers) for rows in [useful, *(f for f, _ in splits)]]
    fits = parallel_map(run, tasks)
    final, seconds = {}, Counter[str]()
    for name in (stacker.label for stacker in stackers):
        final[name], *partial = (fitted for fitted, _ in fits if fitted.label == name)
        seconds[name] += sum(taken for fitted, taken in fits if fitted.label == name)  # type: ignore[assignment]
        found = [_stack(fitted, held, rows) for fitted, (_, rows) in zip(partial, splits, strict=True)]
        lists[name] = Lists(*map(np.concatenate, zip(*found, strict=True)))
    return Contest(judged_rows, lists, final, seconds)


def _stack(stacker: ListStacker, held: HeldOut, rows: Longs) -> Lists:
    blocks = [rows[start:stop] for start, stop in even_blocks(len(rows), 256)]
    items = np.concatenate(
        parallel_map(lambda own: stacked(stacker, held.candidates(own), TOP).items, blocks)
    )
    wanted = np.where(held.hits[rows], held.items[rows], -1)
    return Lists(items, (items[:, :, None] == wanted[:, None, :]).any(axis=2))


def validate(
    held: HeldOut, contest: Contest, item_counts: Longs, seconds: Mapping[str, float]
) -> ListValidation:
    """The leaderboard. Each user counts once, and of equals the first listed is served."""
    users, owners = np.unique(held.users[contest.judged], return_inverse=True)
    n_wanted = held.n_wanted[contest.judged]

    def by_user(values: Doubles) -> Doubles:
        return np.asarray(np.bincount(owners, values) / np.bincount(owners), np.float64)

    def mean(values: Doubles) -> float:
        return float(by_user(values).sum() / max(len(users), 1))

    scores = {name: score_lists(lists.hits, n_wanted) for name, lists in contest.lists.items()}
    names = sorted(scores, key=lambda name: -mean(scores[name].ndcg))
    served, best_ranker = names[0], next(name for name in names if name not in contest.stackers)
    entries = [
        {
            "name": name,
            "role": "stacker" if name in contest.stackers else "ranker",
            "ndcg": mean(scores[name].ndcg),
            "recall": mean(scores[name].recall),
            "coverage": coverage(contest.lists[name].items, item_counts),
            "seconds": float(seconds[name]),
            "used": name == served or (served in contest.stackers and name not in contest.stackers),
        }
        for name in names
    ]
    drawn = score_lists(held.hits[contest.judged], n_wanted)
    return ListValidation(
        entries=entries,
        served=served,
        best_ranker=best_ranker,
        candidate_recall=mean(drawn.recall),
        users=users,
        served_ndcg=by_user(scores[served].ndcg),
        best_ranker_ndcg=by_user(scores[best_ranker].ndcg),
    )

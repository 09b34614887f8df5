"""Splits of out-of-fold rows, for judging a stacker on rows that it did not fit."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from base_models.core import Mask, group_folds
from blend.stackers.out_of_fold import OutOfFold

N_SPLITS = 5
JUDGED_ROWS = 30_000
_MOST_ROWS = 250_000


class Split(NamedTuple):
    fit: Mask
    judged: Mask


def make_splits(oof: OutOfFold, seed: int, judged_rows: int | None = JUDGED_ROWS) -> list[Split]:
    """As many splits as it takes to judge `judged_rows`, or with None every row. No row is judged twice.

    Of very many rows, a sample tells stackers apart as well as all would.
    """
    splits: list[Split] = []
    sampled = not judged_rows or np.random.default_rng(seed).random(len(oof)) * len(oof) < _MOST_ROWS
    for fit, judged in _candidates(oof, seed):
        candidate = Split(fit & sampled, judged & sampled)
        if candidate.fit.any() and candidate.judged.any():
            splits.append(candidate)
        if judged_rows and sum(each.judged.sum() for each in splits) >= judged_rows:
            break
    everything = np.ones(len(oof), bool)
    return splits or [Split(everything, everything)]


def rows_fitted(n_rows: int, judged_rows: int = JUDGED_ROWS) -> int:
    """About how many rows the splits go through in all."""
    return min(4 * n_rows, max(4 * judged_rows, 4 * min(n_rows, _MOST_ROWS) // 5))


def _candidates(oof: OutOfFold, seed: int) -> Iterator[Split]:
    if len(oof.groupings) > 1 and len(oof) >= 100:
        # After a cut in time, the errors of a user or an item share a shift that trees can memorise and
        # that the next period will not repeat. So judge only users and items that are both unseen.
        users, items = (group_folds(codes, 3, seed + n) for n, codes in enumerate(oof.groupings))
        for shift, fold in product(range(3), repeat=2):
            own_users, own_items = users == fold, items == (fold + shift) % 3
            yield Split(~own_users & ~own_items, own_users & own_items)
    else:
        folds = group_folds(oof.groups, N_SPLITS, seed, strict=True)
        yield from (Split(folds != fold, folds == fold) for fold in range(N_SPLITS))

"""Splits of out-of-fold rows, for judging a stacker on rows that it did not fit."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from base_models.core.arrays import Codes, Longs, Mask
from blend.out_of_fold import OutOfFold

_ENOUGH_JUDGED_ROWS = 30_000


class Round(NamedTuple):
    fit: Mask
    judged: Mask


def deal(codes: Codes, n_hands: int, seed: int) -> Longs:
    """A hand for every row, with all rows of one code in the same hand unless codes are too few."""
    counts = np.bincount(codes)
    if counts.max() * n_hands > len(codes):
        codes, counts = np.arange(len(codes), dtype=np.int32), np.ones(len(codes), np.int64)
    hands = np.zeros(len(counts), np.int64)
    hands[counts > 0] = np.random.default_rng(seed).permutation(np.count_nonzero(counts)) % n_hands
    return hands[codes]


def make_rounds(oof: OutOfFold, seed: int) -> list[Round]:
    """As many rounds as it takes to judge enough rows. No row is judged twice."""
    rounds: list[Round] = []
    for candidate in _candidates(oof, seed):
        if candidate.fit.any() and candidate.judged.any():
            rounds.append(candidate)
        if sum(each.judged.sum() for each in rounds) >= _ENOUGH_JUDGED_ROWS:
            break
    everything = np.ones(len(oof), bool)
    return rounds or [Round(everything, everything)]


def rows_fitted(n_rows: int) -> int:
    """About how many rows the rounds and the last fit go through in all."""
    return n_rows + min(4 * n_rows, max(4 * _ENOUGH_JUDGED_ROWS, 4 * n_rows // 5))


def _candidates(oof: OutOfFold, seed: int) -> Iterator[Round]:
    if oof.forward and len(oof) >= 100:
        # After a cut in time, the errors of a user or an item share a shift that trees can memorise and
        # that the next period will not repeat. So judge only users and items that are both unseen.
        users, items = deal(oof.users, 3, seed), deal(oof.items, 3, seed + 1)
        for shift, hand in product(range(3), repeat=2):
            own_users, own_items = users == hand, items == (hand + shift) % 3
            yield Round(~own_users & ~own_items, own_users & own_items)
    else:
        hands = deal(oof.users, 5, seed)
        yield from (Round(hands != hand, hands == hand) for hand in range(5))

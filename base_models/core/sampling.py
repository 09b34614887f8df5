"""Seeds and random partitions that depend on what a job is, never on when or where it runs."""

import zlib
from math import ceil

import numpy as np
from numpy.typing import NDArray

from base_models.core.arrays import Codes, Longs


def derive_seed(*parts: object) -> int:
    return zlib.crc32(repr(parts).encode()) >> 1


def count_folds(n_rows: int, n_folds: int, held_out_rows: int) -> int:
    """How many of `n_folds` it takes to hold out about `held_out_rows`: all on small data, one on large."""
    return int(np.clip(round(held_out_rows * n_folds / n_rows), 1, min(n_folds, n_rows)))


def random_folds(n_rows: int, n_folds: int, seed: int) -> NDArray[np.uint8]:
    """A fold for every row."""
    folds = np.tile(np.arange(n_folds, dtype=np.uint8), ceil(n_rows / n_folds))[:n_rows]
    np.random.default_rng(seed).shuffle(folds)
    return folds


def group_folds(groups: Codes, n_folds: int, seed: int, *, strict: bool = False) -> Longs:
    """A fold for every row. A group's rows stay together, unless one group would overfill a fold.

    If `strict`, they are parted only where there is no other group, and folds may be uneven or empty.
    """
    counts = np.bincount(groups)
    if counts.max() == len(groups) or (counts.max() * n_folds > len(groups) and not strict):
        groups, counts = np.arange(len(groups), dtype=np.int32), np.ones(len(groups), np.int64)
    folds = np.zeros(len(counts), np.int64)
    folds[counts > 0] = np.random.default_rng(seed).permutation(np.count_nonzero(counts)) % n_folds
    return folds[groups]

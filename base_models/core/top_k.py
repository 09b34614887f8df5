"""The highest entries of each row of a dense matrix."""

import numpy as np

from base_models.core.arrays import Codes, Floats, Longs, Mask
from base_models.core.compiled import kernel


@kernel
def top_k(scores: Floats, allowed: Mask, k: int, tie_order: Codes) -> Codes:
    """Each row's `k` best `allowed` columns, best first, and then zeros if there are too few.

    `tie_order` lists every column once, and of equal scores the earlier in it wins.
    """
    n_rows, n_columns = scores.shape
    best = np.zeros((n_rows, k), np.int32)
    places = np.empty(n_columns, np.int64)
    for place, column in enumerate(tie_order):
        places[column] = place
    lowest = np.float32(-np.inf)
    row, keys = np.empty(n_columns, np.float32), np.empty(n_columns, np.int64)
    bits = row.view(np.int32)
    maxima = np.empty(max(4 * k, 64), np.float32)
    for number in range(n_rows):
        for column in range(n_columns):
            row[column] = scores[number, column] if allowed[number, column] else lowest
        # The k-th highest of the maxima of some groups is a floor that few more than k entries pass.
        maxima[:] = lowest
        for first in range(0, n_columns, len(maxima)):
            part = row[first : first + len(maxima)]
            for group in range(len(part)):
                maxima[group] = part[group] if part[group] > maxima[group] else maxima[group]
        floor = _kth_highest(maxima, k)
        n_found = 0
        for column in range(n_columns):
            if row[column] > floor:
                rising = np.int64(bits[column] if bits[column] >= 0 else -(bits[column] & 0x7FFFFFFF))
                keys[n_found] = -rising << 32 | places[column]
                n_found += 1
        _sort(keys[:n_found])
        for rank in range(min(n_found, k)):
            best[number, rank] = tie_order[keys[rank] & 0xFFFFFFFF]
        for column in tie_order:
            if n_found >= k or floor == lowest:
                break
            if row[column] == floor:
                best[number, n_found] = column
                n_found += 1
    return best


@kernel
def _kth_highest(values: Floats, k: int) -> np.float32:
    """By bisection on the bits, since counting has no branch to mispredict. It reorders nothing."""
    bits = values.view(np.int32)
    for position in range(len(bits)):
        bits[position] ^= bits[position] >> 31 & 0x7FFFFFFF  # Now they rise as the floats do.
    low, high = -(1 << 31), (1 << 31) - 1
    while low < high:
        middle = np.int32((low + high + 1) >> 1)
        n_reaching = np.int32(0)
        for position in range(len(bits)):
            n_reaching = np.int32(n_reaching + np.int32(bits[position] >= middle))
        low, high = (int(middle), high) if n_reaching >= k else (low, middle - 1)  # type: ignore[assignment]
    bits[0] = low ^ (low >> 31 & 0x7FFFFFFF)
    return values[0]  # type: ignore[no-any-return]


@kernel
def _sort(keys: Longs) -> None:
    """Sort distinct keys. For a few, counting the smaller ones is quicker than comparing and swapping."""
    if len(keys) > 400:
        keys.sort()
        return
    given = keys.copy()
    for key in given:
        n_smaller = 0
        for position in range(len(given)):
            n_smaller += given[position] < key
        keys[n_smaller] = key

"""The highest entries of each row of a dense matrix."""

import numpy as np

from base_models.core.arrays import Codes, Floats, Mask
from base_models.core.compiled import allocating_kernel, subroutine
from base_models.core.grouping import sort_pairs

_MAGNITUDE = 0x7FFFFFFF  # The bits of a float32 other than its sign.


@allocating_kernel
def top_k(scores: Floats, allowed: Mask, k: int, tie_order: Codes) -> Codes:
    """Each row's `k` best `allowed` columns, best first, and then zeros if there are too few.

    `tie_order` lists every column once, and of equal scores the earlier in it wins.
    """
    n_rows, n_columns = scores.shape
    best = np.zeros((n_rows, k), np.int32)
    places, keys, ties = np.empty(n_columns, np.int64), np.empty(n_columns), np.empty(n_columns, np.int64)
    for place, column in enumerate(tie_order):
        places[column] = place
    maxima = np.empty(max(4 * k, n_columns // 32, 64), np.float32)
    for row in range(n_rows):
        values, is_allowed = scores[row], allowed[row]
        # The k-th highest of some groups' maxima is a floor that k entries reach, and usually few more.
        _group_maxima(values, is_allowed, maxima)
        floor, n_groups = _kth_highest(maxima, k)
        # Many groups at the floor mean many ties, such as zeros, which are quicker to take in order below.
        least = np.nextafter(floor, np.float32(np.inf)) if n_groups > k + 8 else floor
        n_found = 0
        for group in range(len(maxima)):
            if maxima[group] < least:
                continue
            for column in range(group, n_columns, len(maxima)):
                if values[column] >= least and is_allowed[column]:
                    keys[n_found], ties[n_found] = -values[column], places[column]
                    n_found += 1
        sort_pairs(keys[:n_found], ties[:n_found])
        for rank in range(min(n_found, k)):
            best[row, rank] = tie_order[ties[rank]]
        for column in tie_order:
            if n_found >= k or floor == -np.inf:
                break
            if values[column] == floor and is_allowed[column]:
                best[row, n_found] = column
                n_found += 1
    return best


@subroutine
def _group_maxima(values: Floats, allowed: Mask, maxima: Floats) -> None:
    """Group g is the entries g, g + len(maxima) and so on, which lets the loop run on vectors."""
    zero, lowest = np.float32(0), np.float32(-np.inf)
    maxima[:] = lowest
    for first in range(0, len(values), len(maxima)):
        part, part_allowed = values[first : first + len(maxima)], allowed[first : first + len(maxima)]
        for group in range(len(part)):
            # With `max`, the compiler would choose masked stores, which are three times slower.
            maxima[group] = np.fmax(maxima[group], part[group] + (zero if part_allowed[group] else lowest))


@allocating_kernel
def _kth_highest(values: Floats, k: int) -> tuple[np.float32, int]:
    """That value and how many reach it, by bisection on the bits: counting has no branch to mispredict."""
    bits = values.copy().view(np.int32)
    for position in range(len(bits)):
        bits[position] ^= bits[position] >> 31 & _MAGNITUDE  # Now they rise as the floats do.
    low, high, n_reaching = -(1 << 31), (1 << 31) - 1, len(bits)
    while low < high:
        middle, count = (low + high + 1) >> 1, np.int32(0)
        for position in range(len(bits)):
            count = np.int32(count + np.int32(bits[position] >= np.int32(middle)))
        if count >= k:
            low, n_reaching = middle, np.int64(count).item()
        else:
            high = middle - 1
    bits[0] = low ^ (low >> 31 & _MAGNITUDE)
    return bits.view(np.float32)[0], n_reaching

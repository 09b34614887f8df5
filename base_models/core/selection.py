"""The highest entries of each row of a dense matrix."""

import numpy as np

from base_models.core.arrays import Codes, Floats, Longs, Mask
from base_models.core.compiled import kernel

_MAGNITUDE = 0x7FFFFFFF  # The bits of a float32 other than its sign.


@kernel
def top_k(scores: Floats, allowed: Mask, k: int, tie_order: Codes) -> Codes:
    """Each row's `k` best `allowed` columns, best first, and then zeros if there are too few.

    `tie_order` lists every column once, and of equal scores the earlier in it wins.
    """
    n_rows, n_columns = scores.shape
    best = np.zeros((n_rows, k), np.int32)
    places, keys = np.empty(n_columns, np.int64), np.empty(n_columns, np.int64)
    for place, column in enumerate(tie_order):
        places[column] = place
    maxima = np.empty(max(4 * k, n_columns // 32, 64), np.float32)
    for row in range(n_rows):
        values, bits, is_allowed = scores[row], scores[row].view(np.int32), allowed[row]
        # The k-th highest of some groups' maxima is a floor that k entries reach, and few more.
        _group_maxima(values, is_allowed, maxima)
        floor = _kth_highest(maxima, k)
        n_found, reaching = 0, np.flatnonzero(maxima >= floor)
        # Many groups at the floor mean many ties, such as zeros, which are quicker to take in order.
        many_ties = len(reaching) > k + 8
        for group in np.flatnonzero(maxima > floor) if many_ties else reaching:
            for column in range(group, n_columns, len(maxima)):
                if (
                    values[column] >= floor
                    and is_allowed[column]
                    and not (many_ties and values[column] == floor)
                ):
                    rising = bits[column] if bits[column] >= 0 else -(bits[column] & _MAGNITUDE)
                    keys[n_found] = -np.int64(rising) << 32 | places[column]
                    n_found += 1
        _sort(keys[:n_found])
        for rank in range(min(n_found, k)):
            best[row, rank] = tie_order[keys[rank] & 0xFFFFFFFF]
        for column in tie_order:
            if n_found >= k or floor == -np.inf:
                break
            if values[column] == floor and is_allowed[column]:
                best[row, n_found] = column
                n_found += 1
    return best


@kernel
def _group_maxima(values: Floats, allowed: Mask, maxima: Floats) -> None:
    """Group g is the entries g, g + len(maxima) and so on, which lets the loop run on vectors."""
    lowest = np.float32(-np.inf)
    maxima[:] = lowest
    for first in range(0, len(values), len(maxima)):
        part, part_allowed = values[first : first + len(maxima)], allowed[first : first + len(maxima)]
        for group in range(len(part)):
            value, highest = part[group], maxima[group]
            maxima[group] = value if part_allowed[group] & (value > highest) else highest


@kernel
def _kth_highest(values: Floats, k: int) -> np.float32:
    """By bisection on the bits, since counting has no branch to mispredict."""
    bits = values.copy().view(np.int32)
    for position in range(len(bits)):
        bits[position] ^= bits[position] >> 31 & _MAGNITUDE  # Now they rise as the floats do.
    low, high = -(1 << 31), (1 << 31) - 1
    while low < high:
        middle = np.int32((low + high + 1) >> 1)
        n_reaching = np.int32(0)
        for position in range(len(bits)):
            n_reaching = np.int32(n_reaching + np.int32(bits[position] >= middle))
        low, high = (int(middle), high) if n_reaching >= k else (low, middle - 1)  # type: ignore[assignment]
    bits[0] = low ^ (low >> 31 & _MAGNITUDE)
    return bits.view(np.float32)[0]  # type: ignore[no-any-return]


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

"""Cutting held-out rows into labelled bands."""

from itertools import pairwise

import numpy as np

from base_models.core import DAY, NO_TIME, Doubles, Longs, Mask
from blend.stackers.out_of_fold import OutOfFold

Bands = dict[str, Mask]

_ROUND_COUNTS = np.outer(10 ** np.arange(9), [1, 2, 5]).ravel()
_STATUS_LABELS = ("Both known", "New user", "New item", "Both new")


def by_count(rows: OutOfFold, feature: str) -> Bands:
    """Up to five bands of a meta-feature that holds log(1 + count), cut at round numbers."""
    counts = np.rint(np.expm1(rows.feature(feature).astype(np.float64))).astype(np.int64)
    # The tails, where models differ most, get narrower bands than the middle.
    cuts = np.maximum(np.quantile(counts, [0.05, 0.25, 0.55, 0.85]), 1)
    rounded = _ROUND_COUNTS[np.abs(np.log(cuts[:, None] / _ROUND_COUNTS)).argmin(axis=1)]
    return _occupied(
        {
            _span(f"{start:,}", f"{stop - 1:,}"): (start <= counts) & (counts < stop)
            for start, stop in pairwise(_edges(counts, rounded))
        }
    )


def by_date(rows: OutOfFold) -> Bands:
    """Up to eight periods of whole days with about as many rows each, labelled by their first day."""
    dated = rows.times != NO_TIME
    if not dated.any():
        return {}
    days = rows.times // DAY
    cuts = np.quantile(days[dated], np.arange(1, 8) / 8, method="lower")
    return {
        str(np.datetime64(start, "D")): (start <= days) & (days < stop)
        for start, stop in pairwise(_edges(days[dated], cuts))
    }


def by_status(rows: OutOfFold) -> Bands:
    return _occupied({label: rows.statuses == code for code, label in enumerate(_STATUS_LABELS)})


def by_tenth(values: Doubles) -> list[Mask]:
    tenths = np.searchsorted(np.quantile(values, np.arange(1, 10) / 10), values)
    return [tenths == tenth for tenth in np.unique(tenths)]


def _edges(values: Longs, cuts: Longs) -> list[int]:
    start, stop = int(values.min()), int(values.max()) + 1
    return sorted({start, stop, *np.clip(cuts, start, stop).tolist()})


def _span(first: str, last: str) -> str:
    return first if first == last else f"{first}\N{EN DASH}{last}"


def _occupied(bands: Bands) -> Bands:
    return {label: rows for label, rows in bands.items() if rows.any()}

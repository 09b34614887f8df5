"""Signs that some rows of a column were never predicted, and still hold the 0 that they started with."""

import numpy as np

from base_models.core import Doubles
from blend.outside.audit import sample
from blend.outside.leaks import Z_SCORE

_FEWEST_ZEROS = 3
_FEWEST_LEVELS = 10


def unfilled_findings(predictions: Doubles, targets: Doubles, places: dict[int, str]) -> list[str]:
    """A sentence for each of the columns in `places` whose zeros are no predictions."""
    rows = sample(len(targets))
    return [
        f"{place} is exactly 0 on {np.count_nonzero(predictions[:, column] == 0):,} rows that look as if "
        "no fold filled them. Predict them, or take their keys out of the truth."
        for column, place in places.items()
        if _looks_unfilled(predictions[rows, column], targets[rows])
    ]


def _looks_unfilled(values: Doubles, targets: Doubles) -> bool:
    zero = values == 0
    if (n_zeros := int(np.count_nonzero(zero))) < _FEWEST_ZEROS:
        return False
    levels, counts = np.unique(values[~zero], return_counts=True)
    if len(levels) < _FEWEST_LEVELS:
        return False
    if levels[0] < 0 < levels[-1]:  # Inside the range, nothing piles up by being clipped.
        nearest = counts[np.argsort(np.abs(levels))[:_FEWEST_LEVELS]]
        return bool(n_zeros >= 5 * nearest.max() and n_zeros > 2 * np.count_nonzero(targets == 0))
    # At an end, a real 0 goes with targets at least as extreme as those of the next predictions.
    sizes, signed = np.abs(values), targets * np.sign(levels[0])
    beside = signed[~zero & (sizes <= np.quantile(sizes[~zero], 0.2))]
    excess = signed[zero].mean() - beside.mean()
    noise = np.sqrt(max(signed[zero].var(), beside.var()) / n_zeros + beside.var() / len(beside))
    # A tree's few levels include leaves of 0 that are simply overfitted.
    is_continuous = len(levels) > min(len(values) / 5, 1000)
    says_nothing = is_continuous and excess > max(Z_SCORE * noise, (signed[~zero].mean() - beside.mean()) / 2)
    stands_apart = sizes[~zero].min() > sizes[~zero].std() and signed[zero].min() > sizes[~zero].min() / 2
    return bool(says_nothing or stands_apart)

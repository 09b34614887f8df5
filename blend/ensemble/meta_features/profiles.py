"""What a user's or an item's ratings look like, apart from time."""

import numpy as np

from base_models.core import Codes, Floats, allocating_kernel, inlined

N_LEVELS = 5
LEVEL_NAMES = tuple(f"level_{level}" for level in range(N_LEVELS))
PROFILE = (
    "count",
    "bias",
    "deviation",
    "skew",
    "others_bias",
    "others_count",
    "bias_slope",
    "count_slope",
    *LEVEL_NAMES,
)
_PRIOR_ROWS = 3.0


@inlined
def level_place(value: float, low: float, high: float) -> float:
    """Where a rating lies among `N_LEVELS` evenly spaced points from `low` to `high`."""
    return min(max((value - low) / (high - low), 0.0), 0.999999) * (N_LEVELS - 1)


@allocating_kernel
def profiles(
    codes: Codes,
    others: Codes,
    values: Floats,
    bias: Floats,
    other_bias: Floats,
    other_log_count: Floats,
    low: float,
    high: float,
) -> Floats:
    """A row of `PROFILE` per code, shrunk so that one with no ratings is all zeros.

    The slopes are of the residual on the other side's bias and log count. The levels are the shares of
    ratings near each point of `level_place`.
    """
    sums = np.zeros((len(bias), len(PROFILE)))
    residual_sums = np.zeros(len(bias))
    for row in range(len(codes)):
        code, other = codes[row], others[row]
        residual = values[row] - bias[code] - other_bias[other]
        sums[code, 0] += 1
        sums[code, 2] += residual * residual
        sums[code, 3] += residual * residual * residual
        sums[code, 4] += other_bias[other]
        sums[code, 5] += other_log_count[other]
        sums[code, 6] += residual * other_bias[other]
        sums[code, 7] += residual * other_log_count[other]
        residual_sums[code] += residual
        place = level_place(values[row], low, high)
        level = int(place)
        sums[code, 8 + level] += level + 1 - place
        sums[code, 9 + level] += place - level
    table = np.empty(sums.shape, np.float32)
    for code in range(len(bias)):
        count = sums[code, 0]
        sums[code, 7] -= residual_sums[code] * sums[code, 5] / max(count, 1.0)
        for column in range(len(PROFILE)):
            table[code, column] = sums[code, column] / (count + _PRIOR_ROWS)
        table[code, 0], table[code, 1] = np.log1p(count), bias[code]
        table[code, 2] = np.sqrt(table[code, 2])
        table[code, 5] = sums[code, 5] / max(count, 1.0)
    return table

"""The normal distribution inside kernels: tables for speed, and draws that depend on a counter alone."""

import math
from statistics import NormalDist

import numpy as np

from base_models.core.compiled import subroutine

_SIZE = 4096
_REACH = 7.0
_CDF = np.vectorize(NormalDist().cdf)(np.linspace(-_REACH, _REACH + 2 * _REACH / _SIZE, _SIZE + 2))
_QUANTILES = np.vectorize(NormalDist().inv_cdf)((np.arange(_SIZE) + 0.5) / _SIZE).astype(np.float32)


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**62))


@subroutine
def uniform(counter: int) -> float:
    """A draw from (0, 1): the SplitMix64 hash of `counter`."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((np.int64(bits >> np.uint64(32)) + 0.5) * 2.0**-32)


@subroutine
def gaussian(counter: int) -> np.float32:
    return np.float32(_QUANTILES[np.uint32(uniform(counter) * _SIZE)])


@subroutine
def cdf(x: float) -> float:
    position = (min(_REACH, max(-_REACH, x)) + _REACH) * (_SIZE / (2 * _REACH))
    cell = np.uint32(position)
    return float(_CDF[cell] + (position - cell) * (_CDF[cell + np.uint32(1)] - _CDF[cell]))


@subroutine
def quantile(p: float) -> float:
    if 0.005 < p < 0.995:
        position = p * _SIZE - 0.5
        cell = np.uint32(position)
        return float(
            _QUANTILES[cell] + (position - cell) * (_QUANTILES[cell + np.uint32(1)] - _QUANTILES[cell])
        )
    # Abramowitz and Stegun, 26.2.22.
    t = math.sqrt(-2 * math.log(max(min(p, 1 - p), 1e-15)))
    return math.copysign(t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t)), p - 0.5)

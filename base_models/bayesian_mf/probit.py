"""The ordered probit link: a rating says between which of its user's cut points a latent value fell."""

import math

import numpy as np
import scipy
from numpy.typing import NDArray

from base_models.bayesian_mf.normal import cdf, gaussian, new_seed, quantile, uniform
from base_models.core.arrays import Codes, Doubles, Floats, Longs
from base_models.core.compiled import allocating_kernel, kernel, subroutine
from base_models.core.ratings import Ratings
from base_models.core.threads import balanced_blocks, even_blocks, run_blocks

Levels = NDArray[np.uint8]

FAR = 1e3
"""The outer bound of the lowest and the highest level."""
_MAX_LEVELS = 16
_SAMPLE = 200_000
_SHAPE_VARIANCE = 0.3
_SHAPE_PRIOR_USERS = 20


def find_edges(values: Floats) -> Floats:
    """The lowest value of each level but the first. A fine scale is cut at its quantiles."""
    values = _sample(values)
    distinct, counts = np.unique(values, return_counts=True)
    common = counts >= 0.001 * len(values)
    if common.sum() <= _MAX_LEVELS and counts[common].sum() >= 0.98 * len(values):
        return distinct[common][1:]
    return np.unique(np.quantile(values, np.arange(_MAX_LEVELS) / _MAX_LEVELS, method="lower"))[1:]


def binning_loss(values: Floats, edges: Floats) -> float:
    """The variance that levels cannot express. It is large for a fine scale with long tails."""
    values = _sample(values)
    levels = np.searchsorted(edges, values, side="right")
    means = np.bincount(levels, values) / np.maximum(np.bincount(levels), 1)
    return float(np.mean((values - means[levels]) ** 2))


def _sample(values: Floats) -> Floats:
    return np.random.default_rng(0).choice(values, _SAMPLE) if len(values) > _SAMPLE else values


class Probit:
    """Draws each user's cut points and each rating's latent value (Albert and Chib, 1993).

    A user's *shape* is the middle cut and the logs of the gaps between cuts. Shapes share a normal prior.
    """

    def __init__(self, ratings: Ratings, edges: Floats) -> None:
        self.ratings, self.edges = ratings, edges
        self.levels = np.empty(len(ratings), np.uint8)
        counts, sums = np.zeros((2, len(edges) + 1))
        for start, stop in even_blocks(len(ratings), 1 << 20):
            values = ratings.values[start:stop]
            self.levels[start:stop] = levels = np.searchsorted(edges, values, side="right")
            counts += np.bincount(levels, minlength=len(counts))
            sums += np.bincount(levels, values, len(counts))
        self.level_values = sums / counts
        shares = np.cumsum(counts) / len(ratings)
        # Even a rare level starts with some room.
        cuts = scipy.special.ndtri(shares[:-1]) + 0.002 * np.arange(len(edges))
        self.middle = int(np.abs(cuts).argmin())
        self.bounds = np.tile(np.r_[-FAR, cuts, FAR], (ratings.n_users, 1))
        self.latent = scipy.special.ndtri(shares - counts / len(ratings) / 2).astype(np.float32)[self.levels]
        self.mean = self._shapes(cuts[None])[0]
        self.precision = np.eye(len(cuts)) / _SHAPE_VARIANCE
        self.blocks = balanced_blocks(ratings.by_user.starts)

    @property
    def cuts(self) -> Doubles:
        return self.bounds[:, 1:-1]

    def draw(self, residuals: Floats, weights: Floats, rng: np.random.Generator, move_cuts: bool) -> None:
        """Draw the latent values and correct `residuals`. The cuts move with those values integrated out."""
        rows = self.ratings.by_user.starts, self.levels, self.latent, residuals, weights, self.bounds
        if move_cuts:
            run_blocks(
                _draw_cuts, self.blocks, *rows, self.middle + 1, self.mean, self.precision, new_seed(rng)
            )
            shapes = self._shapes(self.cuts[self.ratings.user_counts > 0])
            total = len(shapes) + _SHAPE_PRIOR_USERS
            self.mean = self.mean + (shapes - self.mean).sum(axis=0) / total
            shapes -= self.mean
            scatter = shapes.T @ shapes + _SHAPE_PRIOR_USERS * _SHAPE_VARIANCE * np.eye(len(self.mean))
            self.precision = np.linalg.inv(scatter / total).astype(np.float64)
        run_blocks(_draw_latent, self.blocks, *rows, new_seed(rng))

    def _shapes(self, cuts: Doubles) -> Doubles:
        return np.column_stack([cuts[:, self.middle], np.log(np.diff(cuts))])


def expected_ratings(users: Codes, scores: Floats, spreads: Floats, cuts: Floats, values: Doubles) -> Floats:
    """The mean of the levels' `values` when the latent value is normal around each score."""
    expected = np.empty(len(users), np.float32)
    _expect(users, scores, spreads, cuts, values, expected)
    return expected


@kernel
def _expect(
    users: Codes, scores: Floats, spreads: Floats, cuts: Floats, values: Doubles, out: Floats
) -> None:
    for row in range(len(users)):
        total = values[0]
        for c in range(cuts.shape[1]):
            total += (values[c + 1] - values[c]) * cdf(
                np.float64(scores[row] - cuts[users[row], c]) / spreads[row]
            )
        out[row] = total


@kernel
def _draw_latent(
    start: int,
    stop: int,
    starts: Longs,
    levels: Levels,
    latent: Floats,
    residuals: Floats,
    weights: Floats,
    bounds: Doubles,
    seed: int,
) -> None:
    for user in range(start, stop):
        for row in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
            score, root = latent[row] - residuals[row], np.sqrt(weights[row])
            floor, ceiling = bounds[user, levels[row]], bounds[user, levels[row] + np.uint8(1)]
            low, high = cdf((floor - score) * root), cdf((ceiling - score) * root)
            share = uniform(seed + np.int64(row))  # type: ignore[arg-type]
            value = score + quantile(low + share * (high - low)) / root
            latent[row] = min(max(value, floor), ceiling)
            residuals[row] = latent[row] - score


@allocating_kernel
def _draw_cuts(
    start: int,
    stop: int,
    starts: Longs,
    levels: Levels,
    latent: Floats,
    residuals: Floats,
    weights: Floats,
    bounds: Doubles,
    middle: int,
    mean: Doubles,
    precision: Doubles,
    seed: int,
) -> None:
    """A Metropolis step for each cut in turn, all from one pass over the user's ratings."""
    n_levels = bounds.shape[1] - 1
    proposed, shape, counts = np.empty(n_levels + 1), np.empty(n_levels - 1), np.empty(n_levels)
    # For each level, the likelihood with its lower cut moved, its upper, or both, over that with neither.
    ratios = np.empty((n_levels, 3))
    for user in range(start, stop):
        first, last = np.uint64(starts[user]), np.uint64(starts[user + 1])
        if first == last:
            continue
        own, counter = bounds[user], seed + 2 * user * n_levels
        for level in range(n_levels):
            counts[level] = 0
            ratios[level, 0] = ratios[level, 1] = ratios[level, 2] = 1
        for row in range(first, last):
            counts[levels[row]] += 1
        proposed[0], proposed[n_levels] = own[0], own[n_levels]
        for c in range(1, n_levels):
            information = (10 + counts[c - 1] + counts[c]) * max(1.0, n_levels**2 / 25)
            proposed[c] = own[c] + 2 * gaussian(counter + c) / math.sqrt(information)
        for row in range(first, last):
            score, root = latent[row] - residuals[row], np.sqrt(weights[row])
            below, above = levels[row], levels[row] + np.uint8(1)
            low, high = cdf((own[below] - score) * root), cdf((own[above] - score) * root)
            new_low, new_high = cdf((proposed[below] - score) * root), cdf((proposed[above] - score) * root)
            inverse = 1 / (high - low + 1e-9)
            ratios[below, 0] *= (abs(high - new_low) + 1e-9) * inverse
            ratios[below, 1] *= (abs(new_high - low) + 1e-9) * inverse
            ratios[below, 2] *= (abs(new_high - new_low) + 1e-9) * inverse
        shape[0] = own[middle] - mean[0]
        for gap in range(1, n_levels - 1):
            shape[gap] = math.log(own[gap + 1] - own[gap]) - mean[gap]
        moved = False
        for c in range(1, n_levels):
            ratio = ratios[c, 0] * (ratios[c - 1, 2] / ratios[c - 1, 0] if moved else ratios[c - 1, 1])
            moved = False
            if own[c - 1] + 1e-4 < proposed[c] < own[c + 1] - 1e-4:
                lower, upper, centre = shape[c - 1], shape[min(c, n_levels - 2)], shape[0]
                cost = _reshape(shape, precision, 0, proposed[c] - own[c]) if c == middle else 0.0
                for gap in range(max(c - 1, 1), min(c + 1, n_levels - 1)):
                    fixed = own[c - 1] if gap < c else own[c + 1]
                    growth = math.log((proposed[c] - fixed) / (own[c] - fixed))
                    cost += _reshape(shape, precision, gap, growth) + growth  # With the Jacobian of the log.
                moved = uniform(counter + n_levels + c) < ratio * math.exp(-cost)
                if moved:
                    own[c] = proposed[c]
                else:
                    shape[c - 1], shape[min(c, n_levels - 2)], shape[0] = lower, upper, centre


@subroutine
def _reshape(shape: Doubles, precision: Doubles, position: int, step: float) -> float:
    """Move one entry of a centred shape, and return the fall in its log prior density."""
    slope = 0.5 * step * precision[position, position]
    for other in range(len(shape)):
        slope += precision[position, other] * shape[other]
    shape[position] += step
    return float(step * slope)

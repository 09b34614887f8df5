"""The ordered probit link: a rating is the interval, among its user's cut points, that a latent value hits."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from base_models.arrays import Codes, Doubles, Floats, Longs
from base_models.bayesian_mf.normal import cdf, gaussian, new_seed, quantile, uniform
from base_models.bayesian_mf.tune import T
from base_models.compiled import kernel
from base_models.ratings import Ratings
from base_models.threads import balanced_blocks, run_blocks

Levels = NDArray[np.uint8]
_FAR = 1e3


def find_edges(values: Floats) -> Floats:
    """The lowest value of each level but the first. A fine scale is cut at its quantiles."""
    most = T.get("levels", 12)
    distinct = np.unique(values)
    if len(distinct) > most:
        distinct = np.unique(np.quantile(values, np.arange(most) / most, method="lower"))
    return distinct[1:]


class Probit:
    """Draws each user's cut points and each rating's latent value.

    A user's *shape* is the middle cut and the logs of the gaps between cuts. Shapes share a normal prior.
    """

    def __init__(self, ratings: Ratings, edges: Floats, rng: np.random.Generator) -> None:
        self.ratings, self.rng = ratings, rng
        self.levels = np.searchsorted(edges, ratings.values, side="right").astype(np.uint8)
        counts = np.bincount(self.levels)
        self.level_values = np.bincount(self.levels, ratings.values) / counts
        shares = np.cumsum(counts) / len(ratings)
        cuts = ndtri(shares[:-1])
        self.middle = int(np.abs(cuts).argmin())
        self.cuts = np.tile(np.r_[-_FAR, cuts, _FAR], (ratings.n_users, 1))
        self.latent = ndtri(shares - counts / len(ratings) / 2).astype(np.float32)[self.levels]
        self.mean = np.r_[cuts[self.middle], np.log(np.diff(cuts))]
        self.precision = np.eye(len(cuts)) / T.get("cut0", 0.1)
        self.blocks = balanced_blocks(ratings.by_user.starts)

    def draw(self, residuals: Floats, weights: Floats) -> None:
        rows = self.ratings.by_user.starts, self.levels, self.latent, residuals, weights
        prior = self.middle + 1, self.mean, self.precision
        run_blocks(_draw_users, self.blocks, *rows, self.cuts, *prior, T.get("step", 2.0), new_seed(self.rng))
        cuts = self.cuts[self.ratings.user_counts > 0, 1:-1]
        shapes = np.column_stack([cuts[:, self.middle], np.log(np.diff(cuts))])
        n, size = shapes.shape
        self.mean = shapes.mean(axis=0)
        shapes -= self.mean
        self.precision = np.linalg.inv(
            (shapes.T @ shapes + 20 * T.get("cut0", 0.1) * np.eye(size)) / (n + 20)
        )


@kernel
def _draw_users(
    start: int,
    stop: int,
    starts: Longs,
    levels: Levels,
    latent: Floats,
    residuals: Floats,
    weights: Floats,
    cuts: Doubles,
    middle: int,
    mean: Doubles,
    precision: Doubles,
    stride: float,
    seed: int,
) -> None:
    """A Metropolis step for each cut with the latent values integrated out, and then those values."""
    n_levels = cuts.shape[1] - 1
    proposed, shape = np.empty(n_levels + 1), np.empty(n_levels - 1)
    counts = np.empty(n_levels)
    # For each level, the likelihood with its lower cut moved, its upper, or both, over that with neither.
    ratios = np.empty((n_levels, 3))
    for user in range(start, stop):
        first, last = np.uint64(starts[user]), np.uint64(starts[user + 1])
        if first == last:
            continue
        own = cuts[user]
        counter = seed + len(levels) + 2 * user * n_levels
        for level in range(n_levels):
            counts[level] = 0
            ratios[level, 0] = ratios[level, 1] = ratios[level, 2] = 1
        for row in range(first, last):
            counts[levels[row]] += 1
        proposed[0], proposed[n_levels] = own[0], own[n_levels]
        for c in range(1, n_levels):
            information = 10 + (counts[c - 1] + counts[c]) * max(1.0, n_levels**2 / 25)
            proposed[c] = own[c] + stride * gaussian(counter + c) / math.sqrt(information)
        for row in range(first, last):
            level, score, root = np.int64(levels[row]), latent[row] - residuals[row], np.sqrt(weights[row])
            low, high = cdf((own[level] - score) * root), cdf((own[level + 1] - score) * root)
            new_low, new_high = (
                cdf((proposed[level] - score) * root),
                cdf((proposed[level + 1] - score) * root),
            )
            inverse = 1 / (high - low + 1e-9)
            ratios[level, 0] *= (abs(high - new_low) + 1e-9) * inverse
            ratios[level, 1] *= (abs(new_high - low) + 1e-9) * inverse
            ratios[level, 2] *= (abs(new_high - new_low) + 1e-9) * inverse
        energy, moved = _energy(own, middle, mean, precision, shape), False
        for c in range(1, n_levels):
            ratio = ratios[c, 0] * (ratios[c - 1, 2] / ratios[c - 1, 0] if moved else ratios[c - 1, 1])
            moved = False
            if own[c - 1] + 1e-4 < proposed[c] < own[c + 1] - 1e-4:
                old, own[c] = own[c], proposed[c]
                new_energy = _energy(own, middle, mean, precision, shape)
                moved = uniform(counter + n_levels + c) < ratio * math.exp(energy - new_energy)
                if moved:
                    energy = new_energy
                else:
                    own[c] = old
        for row in range(first, last):
            level, score, root = np.int64(levels[row]), latent[row] - residuals[row], np.sqrt(weights[row])
            low, high = cdf((own[level] - score) * root), cdf((own[level + 1] - score) * root)
            value = score + quantile(low + uniform(seed + np.int64(row)) * (high - low)) / root
            latent[row] = min(max(value, own[level]), own[level + 1])
            residuals[row] = latent[row] - score


@kernel
def _energy(cuts: Doubles, middle: int, mean: Doubles, precision: Doubles, shape: Doubles) -> float:
    """Minus the log prior density of one user's cuts, up to a constant. `shape` is scratch."""
    energy = 0.0
    shape[0] = cuts[middle] - mean[0]
    for c in range(1, len(shape)):
        log_gap = math.log(cuts[c + 1] - cuts[c])
        shape[c] = log_gap - mean[c]
        energy += log_gap
    for a in range(len(shape)):
        for b in range(len(shape)):
            energy += 0.5 * shape[a] * precision[a, b] * shape[b]
    return energy


@kernel
def expected_ratings(
    users: Codes, scores: Floats, spreads: Floats, cuts: Floats, level_values: Doubles
) -> Floats:
    expected = np.empty(len(users), np.float32)
    for row in range(len(users)):
        total = level_values[0]
        for c in range(cuts.shape[1]):
            above = cdf(np.float64(scores[row] - cuts[users[row], c]) / spreads[row])
            total += (level_values[c + 1] - level_values[c]) * above
        expected[row] = total
    return expected

"""The Gibbs sampler: one sweep, and the average of many."""

from collections import defaultdict
from typing import Any

import numpy as np

from base_models.bayesian_mf.effects import Effect
from base_models.bayesian_mf.factors import Layout, Vectors
from base_models.bayesian_mf.low_rank import Samples, truncate
from base_models.bayesian_mf.noise import Noise
from base_models.bayesian_mf.normal import new_seed
from base_models.bayesian_mf.paths import Paths
from base_models.bayesian_mf.posterior import Posterior
from base_models.bayesian_mf.priors import Features, Prior
from base_models.bayesian_mf.probit import Probit
from base_models.bayesian_mf.sides import Side
from base_models.core.arrays import Floats
from base_models.core.ratings import Ratings
from base_models.core.simd import padded
from base_models.core.threads import parallel_map

_OVERSHOOT = 2.0


class Chain:
    """Side 0 is the users and side 1 the items. Column s of side s is fixed at 1, to give the other a bias.

    `residuals` always holds each row's latent value, or with no `edges` its rating, less its score.
    """

    def __init__(
        self, ratings: Ratings, n_factors: int, edges: Floats, effects: list[Effect], seed: int
    ) -> None:
        self.ratings, self.rng = ratings, np.random.default_rng(seed)
        self.paths = [Paths(effect, ratings) for effect in effects]
        self.probit = Probit(ratings, edges) if len(edges) else None
        self.residuals = (self.probit.latent if self.probit else ratings.values).copy()
        self.noise = Noise(ratings, ordinal=self.probit is not None)
        layouts, width = Layout.both(ratings), padded(n_factors + 2)
        self.vectors = [Vectors(layout, width) for layout in layouts]
        self.priors, self.samples = [], []
        for side, (vectors, rng) in enumerate(zip(self.vectors, self.rng.spawn(2), strict=True)):
            vectors.values[:, side] = vectors.means[:, side] = 1
            free = ((np.arange(width) < n_factors + 2) & (np.arange(width) != side)).astype(np.float32)
            prior = Prior(Features.of(ratings, side), free, rng)
            prior.loadings[0][0, side] = 1
            self.priors.append(prior)
            self.samples.append(
                Samples(layouts[side].counts, sum(map(len, prior.loadings)), 2 * width, width)
            )
        users = self.vectors[0]
        start = (
            0.1 * self.rng.standard_normal((ratings.n_users, n_factors), np.float32) * users.active[:, None]
        )
        users.values[:, 2 : n_factors + 2] = users.deviations[:, 2 : n_factors + 2] = start
        self.totals: dict[tuple[str, int], Any] = defaultdict(float)
        self.n_kept = 0

    def sweep(self, number: int, warming_up: bool) -> None:
        """Draw the vectors and their priors. What moves slowly or matters little takes turns."""
        rows = self.residuals, self.noise.weights
        for side in 1, 0:
            others, precisions = self.vectors[1 - side].values, self.priors[side].precisions
            weights = self.noise.factored(side)
            self.vectors[side].draw(others, precisions, self.residuals, weights, new_seed(self.rng))
        parallel_map(lambda side: self.priors[side].draw(self.vectors[side], _OVERSHOOT * warming_up), (0, 1))
        for position, paths in enumerate(self.paths):
            if (position + number) % (2 if paths.by_user else 4) == 0 or number == 0:
                paths.draw(*rows, self.rng)
        if self.probit and (warming_up or number % 2 == 0):
            self.probit.draw(*rows, self.rng, move_cuts=warming_up or number % 4 == 0)
        self.noise.draw(number % 2, self.residuals, self.rng)

    def error(self) -> float:
        """The current draw's RMSE, as a share of the spread of what it fits."""
        targets = self.probit.latent if self.probit else self.ratings.values
        step = len(targets) // 50_000 + 1
        return float(self.residuals[::step].std() / max(targets[::step].std(), 1))

    def keep(self) -> None:
        """Add the draw to the average. Conditional means stand in for the vectors, being less noisy."""
        self.n_kept += 1
        for side, (samples, vectors, prior) in enumerate(
            zip(self.samples, self.vectors, self.priors, strict=True)
        ):
            samples.add(vectors.means, prior.loadings, prior.precisions)
            self.totals["variances", side] += vectors.variances
            self.totals["noise", side] += 1 / self.noise.factors[side] / np.sqrt(self.noise.overall)
        if self.samples[0].is_full:
            truncate(*self.samples)
        for position, paths in enumerate(self.paths):
            self.totals["paths", position] += paths.means
            self.totals["path variances", position] += paths.variances
        if self.probit:
            self.totals["cuts", 0] += self.probit.cuts

    def finish(self) -> Posterior:
        """The average of the kept draws. The chain gives up its rows first, to make room."""
        del self.residuals, self.noise, self.vectors
        truncate(*self.samples)
        mean = {key: total / self.n_kept for key, total in self.totals.items()}
        sides = []
        for side, (samples, prior) in enumerate(zip(self.samples, self.priors, strict=True)):
            matrix, covariance = samples.result(self.n_kept)
            sizes = [len(samples.roots), *map(len, prior.loadings)]
            factors, *loadings = np.split(matrix, np.cumsum(sizes[:-1]))
            sides.append(
                Side().learn(factors, loadings, covariance, mean["noise", side], mean["variances", side])
            )
        effects = [p.as_effect(mean["paths", n], mean["path variances", n]) for n, p in enumerate(self.paths)]
        posterior = Posterior().learn(sides, effects, self.ratings)
        if self.probit:
            posterior.learn_link(self.probit.edges, self.probit.level_values, mean["cuts", 0], self.ratings)
        return posterior

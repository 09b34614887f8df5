"""The model: its settings, the Gibbs sweep and prediction."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveInt
from scipy.sparse import csr_array

from base_models.arrays import Floats
from base_models.bayesian_mf.clocks import Clock, first_times, read_clock
from base_models.bayesian_mf.effects import Effect, EffectSampler
from base_models.bayesian_mf.factors import draw_vectors
from base_models.bayesian_mf.noise import Noise
from base_models.bayesian_mf.normal import new_seed
from base_models.bayesian_mf.posterior import LowRankMean
from base_models.bayesian_mf.priors import Features, Prior
from base_models.bayesian_mf.probit import Probit, expected_ratings, find_edges
from base_models.bayesian_mf.tune import T
from base_models.model import Cost, Forecast, Model
from base_models.ratings import DAY, NO_TIME, Pairs, Ratings
from base_models.threads import balanced_blocks, parallel_map, run_blocks


class Side:
    def __init__(self, ratings, is_user, width, rng):
        self.rng = rng
        counts = ratings.user_counts if is_user else ratings.item_counts
        self.groups, by_other = (ratings.by_user, ratings.by_item)[:: 1 if is_user else -1]
        self.rows = np.empty(0, np.int32) if is_user else ratings.item_order
        self.blocks = balanced_blocks(self.groups.starts)
        self.rated = counts > 0
        support = np.log(np.maximum(counts, 1))
        support = (support - np.average(support, weights=counts)) * T.get("sup", 0.5)
        free = np.ones(width, bool)
        fixed = [0, 1] if is_user else [2, 3]
        free[fixed] = False
        self.vectors = rng.standard_normal((len(counts), width), np.float32) * np.float32(T.get("init", 0.1))
        self.vectors[:, :4] = 0
        self.vectors[~self.rated] = 0
        self.deviations = self.vectors.copy()
        self.vectors[:, fixed[0]], self.vectors[:, fixed[1]] = 1, support
        self.means = self.vectors.copy()
        self.variances = np.zeros(len(counts), np.float32)
        features = [Features.implicit(by_other, counts)]
        if T.get("supf", 1):
            features.append(Features.of(csr_array((support - support[self.rated].mean())[:, None])))
        attributes = ratings.user_features if is_user else ratings.item_features
        if attributes is not None:
            features.append(Features.of(attributes))
        features += [Features.of(m) for m in T.get("extra", lambda r, u: [])(ratings, is_user)]
        self.prior = Prior(features, self.rated, free, rng)

    def draw(self, other, residuals, weights, relaxation):
        run_blocks(
            draw_vectors,
            self.blocks,
            self.groups.starts,
            self.groups.others,
            self.rows,
            residuals,
            weights,
            self.vectors,
            other.vectors,
            self.deviations,
            self.prior.precisions,
            self.prior.tightness,
            self.means,
            self.variances,
            relaxation,
            1.0,
            new_seed(self.rng),
        )
        cold = ~self.rated
        self.vectors[cold] -= self.deviations[cold]
        self.deviations[cold] = 0
        self.means[cold] = self.vectors[cold]


class BayesianMF(Model):
    """Hierarchical Bayesian matrix factorisation by Gibbs sampling."""

    n_factors: PositiveInt | None = None
    n_epochs: PositiveInt | None = None
    link: Literal["auto", "linear", "probit"] = "auto"
    use_time: bool = True

    uses_attributes: ClassVar[bool] = True

    def _fit(self, ratings: Ratings) -> None:
        rng = np.random.default_rng(self.random_state)
        n_factors = self.n_factors or (28 if len(ratings) > 300_000 else 12)
        n_epochs = self.n_epochs or 100
        users, items = (Side(ratings, u, n_factors + 4, r) for u, r in zip((True, False), rng.spawn(2)))
        edges = find_edges(ratings.values)
        probit = Probit(ratings, edges, rng) if self.link != "linear" and len(edges) else None
        residuals = (probit.latent if probit else ratings.values).copy()
        noise = Noise(ratings, rng)
        self.releases_ = first_times(ratings)
        self.effects_ = []
        if self.use_time and ratings.time_span:
            era = max(DAY, (ratings.time_span[1] - ratings.time_span[0]) // 32)
            plan = {
                "burst": ("user", Clock.TIME, 1, (0.1, 200.0)),
                "drift": ("user", Clock.TIME, 3600, (12.0, 2400.0)),
                "era": ("item", Clock.TIME, era, (16.0,)),
                "day": ("all", Clock.TIME, DAY, (0.1, 300.0)),
                "age": ("all", Clock.ITEM_AGE, 2, (20.0,)),
                "pos": ("all", Clock.POSITION, 2, (20.0,)),
                "isit": ("item", Clock.SITTING, 1, (8.0,)),
            } | T.get("plan", {})
            self.effects_ = [
                Effect(owner=p[0], clock=int(p[1]), tick=p[2], memories=p[3]) for p in plan.values() if p
            ]
        samplers = [EffectSampler(effect, ratings, self.releases_) for effect in self.effects_]
        mean = LowRankMean(T.get("rank", 2) * (n_factors + 4), ratings.user_counts, ratings.item_counts)
        burn = min(n_epochs // 4, T.get("burn", 15))
        totals = [0.0] * 5
        for epoch in range(n_epochs):
            relaxation = T.get("relax", 0.0)
            items.draw(users, residuals, noise.weights, relaxation)
            users.draw(items, residuals, noise.weights, relaxation)
            if epoch >= burn:
                rb = T.get("rb", 1)
                mean.add(users.means if rb else users.vectors, items.means if rb == 2 else items.vectors)
            parallel_map(lambda side: side.prior.draw(side.deviations), (users, items))
            for sampler in samplers:
                sampler.draw(residuals, noise.weights, rng)
            if probit:
                probit.draw(residuals, noise.weights)
            noise.draw(residuals)
            if epoch >= burn:
                for sampler in samplers:
                    sampler.keep()
                now = (
                    1 / (noise.overall * noise.users),
                    1 / noise.items,
                    users.variances,
                    items.variances,
                    probit.cuts[:, 1:-1] if probit else 0.0,
                )
                totals = [a + b for a, b in zip(totals, now)]
            if "watch" in T:
                T["watch"](locals())
        self.user_factors_, self.item_factors_ = mean.result()
        self.user_noise_, self.item_noise_, self.user_variance_, self.item_variance_, self.cuts_ = (
            np.asarray(total / mean.count, np.float32) for total in totals
        )
        self.level_values_ = probit.level_values if probit else None
        for side, variance in (users, self.user_variance_), (items, self.item_variance_):
            counts = np.diff(side.groups.starts)
            variance[~side.rated] = variance[counts == counts[side.rated].min()].mean()
        if probit:
            self.cuts_[~users.rated] = self.cuts_[users.rated].mean(axis=0)
        effects = sum(
            (sampler.finish(mean.count) for sampler in samplers), np.zeros(len(ratings), np.float32)
        )
        self.user_usual_ = (
            np.bincount(ratings.users, effects, ratings.n_users) / np.maximum(ratings.user_counts, 1)
        ).astype(np.float32)
        effects -= self.user_usual_[ratings.users]
        self.item_usual_ = (
            np.bincount(ratings.items, effects, ratings.n_items) / (ratings.item_counts + 1)
        ).astype(np.float32)
        self.undated_variance_ = float(sum(e.variances_.sum() for e in self.effects_ if e.owner == "user"))

    def _predict(self, pairs: Pairs) -> Forecast:
        users, items = pairs.users, pairs.items
        scores = np.einsum("ij,ij->i", self.user_factors_[users], self.item_factors_[items])
        undated = pairs.times == NO_TIME
        timely = (self.user_usual_[users] + self.item_usual_[items]) * undated
        variances = (
            self.user_variance_[users]
            + self.item_variance_[items]
            + np.float32(self.undated_variance_) * undated
        )
        for effect in self.effects_:
            slots = read_clock(effect.clock, effect.tick, pairs, self.history_, self.releases_, fitted=False)
            effect.add(pairs, slots, timely, variances)
        scores += timely
        spreads = np.sqrt(
            variances * T.get("vm", 1.0)
            + self.user_noise_[users] * self.item_noise_[items] * T.get("nm", 1.0)
        )
        values = (
            scores
            if self.level_values_ is None
            else expected_ratings(users, scores, spreads, self.cuts_, self.level_values_)
        )
        return Forecast(values, signals={"latent": scores, "spread": spreads, "time_effect": timely})

    def factors(self) -> tuple[Floats, Floats]:
        ones = (
            np.ones((len(self.user_usual_), 1), np.float32),
            np.ones((len(self.item_usual_), 1), np.float32),
        )
        return (
            np.column_stack([self.user_factors_, self.user_usual_, ones[0]]),
            np.column_stack([self.item_factors_, ones[1], self.item_usual_]),
        )

    def cost(self, ratings: Ratings) -> Cost:
        return Cost(seconds=2e-7 * (self.n_epochs or 100) * len(ratings), memory=60.0 * len(ratings))

"""Folding fresh ratings into a stored posterior.

The stored means already balance the old ratings against the prior. So the *change* is the posterior mean of
the same model, with a target of 0 on every old row and the residual on every fresh one. It is found
without sampling, so that repeated updates add no noise.
"""

import numpy as np
import scipy

from base_models.bayesian_mf.effects import Effect
from base_models.bayesian_mf.factors import Layout, Vectors, Weights
from base_models.bayesian_mf.noise import user_shape
from base_models.bayesian_mf.paths import Paths
from base_models.bayesian_mf.posterior import Posterior
from base_models.bayesian_mf.priors import Features
from base_models.bayesian_mf.probit import FAR
from base_models.bayesian_mf.sides import Side, grown_rows, moments
from base_models.core.arrays import Doubles, Floats, Mask
from base_models.core.ratings import Ratings

_NEWCOMERS, _USERS, _ALL = range(3)
_ROUNDS = [_NEWCOMERS] * 4 + [_USERS, _ALL, _USERS, _USERS, _USERS, _ALL, _USERS, _USERS]
"""Who is updated in each round. Newcomers get the most rounds: they move most, and cost least."""
_MOMENTUM = 0.5
_CUT_PRIOR_RATINGS = 50.0
_PRIOR_VARIANCE_SHARE = 0.6
"""The share of the prior variance allowed, since the other side's means are treated as certain."""


def fold_in(old: Posterior, ratings: Ratings, fresh: Mask, before: Ratings) -> Posterior:
    """A posterior that has also learned the `fresh` rows. From an excerpt, only the users learn."""
    added, users_only = ratings.subset(fresh), ratings.whole is not None
    sides = [
        old.users_.grown(ratings.n_users),
        old.items_ if users_only else old.items_.grown(ratings.n_items),
    ]
    changes = [_Change(number, sides, added, ratings, before) for number in ((0,) if users_only else (0, 1))]
    cuts = old.cuts_[grown_rows(before.n_users, ratings.n_users)] if len(old.edges_) else None
    fresh_targets = _FreshTargets(start := old.moved(sides, old.effects_, cuts, ratings), added, ratings)
    all_paths = [Paths(each, ratings) for each in old.effects_ if each.owner == "user" or not users_only]
    for paths in all_paths:
        paths.variances = paths.effect.variances_
    residuals, weights = np.zeros(len(ratings), np.float32), np.reciprocal(start.noise(ratings.pairs))
    rows = np.flatnonzero(fresh)
    residuals[rows] = fresh_targets.latent - fresh_targets.scores
    for reach in _ROUNDS:
        for change, needed in zip(changes, (_USERS, _ALL), strict=False):
            change.solve(reach >= needed, residuals)
        for paths in all_paths:
            if reach >= (_USERS if paths.by_user else _ALL):
                paths.solve(residuals, weights)
        residuals[rows] = fresh_targets.revise(residuals[rows])

    fresh_targets.revise_noise(residuals[rows])
    moved = {paths.effect: _moved(paths) for paths in all_paths}
    effects = [moved.get(effect) or effect.averaged_over(ratings) for effect in old.effects_]
    new = old.moved(sides, effects, None if cuts is None else fresh_targets.cuts, ratings)
    touched = added.user_counts > 0
    theirs = touched[ratings.users]
    new.residuals_ = np.empty((len(ratings), 2), np.int8)
    new.residuals_[~theirs] = old.residuals_[~touched[before.users]]
    new.residuals_[theirs] = new.residuals(ratings.subset(theirs), ratings)
    return new


def _moved(paths: Paths) -> Effect:
    """The old effect at the new nodes, plus its change."""
    values = np.ascontiguousarray(paths.values.T)
    paths.effect.add(paths.owners, paths.slots, values, np.zeros(len(values), np.float32))
    return paths.as_effect(values.T, paths.variances)


class _Change:
    """The change in one side's factors, in a basis where its prior is white and its ratings nearly so."""

    def __init__(
        self, number: int, sides: list[Side], added: Ratings, ratings: Ratings, before: Ratings
    ) -> None:
        self.side, self.other = side, other = sides[number], sides[1 - number]
        layouts = Layout.both(ratings)
        variances, axes = np.linalg.eigh(side.covariance_)
        root = axes * np.sqrt(_PRIOR_VARIANCE_SHARE * variances.clip(0))
        other_counts = (ratings.item_counts, ratings.user_counts)[number]
        rotation = np.linalg.eigh(root.T @ moments(other.factors_, other_counts) @ root)[1]
        self.basis = (root @ rotation[:, ::-1]).astype(np.float32)
        self.vectors = Vectors(layouts[number], len(self.basis))
        self.met = np.flatnonzero(layouts[1 - number].counts)
        self.design = np.zeros(other.factors_.shape, np.float32)
        n_fresh = (added.user_counts, added.item_counts)[number]
        self.touched = touched = n_fresh > 0
        self.largely_fresh = 4 * n_fresh > layouts[number].counts
        # A newcomer starts at its prior mean. For the others that mean moves with their implicit sets.
        rows = grown_rows(len(Layout.both(before)[number].counts), len(touched))
        known = Layout.both(before)[number].counts[rows] > 0
        means = side.prior_means(Features.of(ratings, number))
        side.factors_[touched & ~known] = means[touched & ~known]
        if (moved := touched & known).any():
            shifts = means[moved] - side.prior_means(Features.of(before, number))[rows[moved]]
            self.vectors.deviations[moved] = -shifts @ np.linalg.pinv(self.basis, rtol=1e-3).T

    def solve(self, everyone: bool, residuals: Floats) -> None:
        vectors = self.vectors
        vectors.active = touched = self.touched if everyone else self.largely_fresh
        vectors.values[touched] = 0
        self.design[self.met] = self.other.factors_[self.met] @ self.basis
        weights = Weights(np.reciprocal(self.side.noise_), np.reciprocal(self.other.noise_))
        vectors.solve(self.design, np.ones(len(self.basis), np.float32), residuals, weights)
        self.side.factors_[touched] += vectors.values[touched] @ self.basis.T
        self.side.variances_[touched] = vectors.variances[touched]


class _FreshTargets:
    """The fresh rows' targets on the latent scale, and what they say of their users' noise and cut points."""

    def __init__(self, start: Posterior, added: Ratings, ratings: Ratings) -> None:
        self.start, self.added, self.counts = start, added, ratings.user_counts
        self.scores = start.score(added.pairs, ratings, fitted=True).means
        self.noise = start.noise(added.pairs)
        self.latent = added.values
        if len(start.edges_):
            self.levels = np.searchsorted(start.edges_, added.values, side="right")
            self.cuts = start.cuts_.copy()
            self.latent = self._expected_latent(self.scores)

    def revise(self, residuals: Floats) -> Floats:
        """The residuals after a step of expectation-maximisation."""
        if not len(self.start.edges_):
            return residuals
        scores = self.latent - residuals
        self._match_cuts(scores)
        self.latent = (1 + _MOMENTUM) * self._expected_latent(scores) - _MOMENTUM * self.latent
        return np.asarray(self.latent - scores)

    def revise_noise(self, residuals: Floats) -> None:
        """Under the probit link, a user's cut points have taken up the scale already."""
        if not len(self.start.edges_):
            users, side = self.added.users, self.start.users_
            excess = (residuals**2 + side.variances_[users]) / self.noise - 1
            side.noise_ *= 1 + self._sums(excess) / (self.counts + 2 * user_shape(ordinal=False))

    def _expected_latent(self, scores: Floats) -> Floats:
        bounds = np.pad(self.cuts, ((0, 0), (1, 1)), constant_values=(-FAR, FAR))
        floor, ceiling = bounds[self.added.users, self.levels], bounds[self.added.users, self.levels + 1]
        spreads = np.sqrt(self.noise, dtype=np.float64)
        low, high = (floor - scores) / spreads, (ceiling - scores) / spreads
        shift = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / (
            scipy.special.ndtr(high) - scipy.special.ndtr(low) + 1e-12
        )
        return np.asarray(np.clip(scores + spreads * shift / np.sqrt(2 * np.pi), floor, ceiling), np.float32)

    def _match_cuts(self, scores: Floats) -> None:
        """Move each user's cuts so that the predicted share of each level nears the observed."""
        users, touched = self.added.users, self.added.user_counts > 0
        n_fresh = self.added.user_counts[touched]
        trust = n_fresh / (self.counts[touched] + _CUT_PRIOR_RATINGS)
        variances = self.noise + self.start.users_.variances_[users]
        mean, square = (
            self._sums(scores)[touched] / n_fresh,
            self._sums(scores**2 + variances)[touched] / n_fresh,
        )
        spreads = np.sqrt(square - mean**2)
        for c, cuts in enumerate(self.start.cuts_.T):
            below = scipy.special.ndtr((cuts[users] - scores) / np.sqrt(variances))
            predicted = (self._sums(below)[touched] / n_fresh).clip(1e-3, 1 - 1e-3)
            wanted = predicted + trust * (self._sums(self.levels <= c)[touched] / n_fresh - predicted)
            self.cuts[touched, c] = cuts[touched] + spreads * (
                scipy.special.ndtri(wanted) - scipy.special.ndtri(predicted)
            )
            if c:
                self.cuts[:, c] = np.maximum(self.cuts[:, c], self.cuts[:, c - 1] + 1e-4)

    def _sums(self, values: Floats | Mask) -> Doubles:
        return np.asarray(np.bincount(self.added.users, values, self.added.n_users), np.float64)

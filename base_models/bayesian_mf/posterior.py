"""The stored posterior, and predictions from it."""

import copy
from typing import NamedTuple, Self

import numpy as np

from base_models.bayesian_mf.effects import Effect
from base_models.bayesian_mf.neighbours import Bytes, directions, to_bytes
from base_models.bayesian_mf.probit import expected_ratings
from base_models.bayesian_mf.sides import Side, moments
from base_models.core.arrays import Codes, Doubles, Floats
from base_models.core.component import Component
from base_models.core.products import paired_products
from base_models.core.ratings import NO_TIME, Pairs, Ratings
from base_models.core.threads import even_blocks, run_blocks


class Scores(NamedTuple):
    """A normal distribution for each pair, on the latent scale."""

    means: Floats
    spreads: Floats
    time_effects: Floats
    """The part of the mean that comes from time."""


class Posterior(Component, kind="_BayesianPosterior"):
    """`edges_` is empty under the linear link. `residuals_` lines up with the history's rows.

    `user_usual_` and `item_usual_` stand in for the time effects when a query has no date.
    """

    def learn(self, sides: list[Side], effects: list[Effect], history: Ratings) -> Self:
        self.users_, self.items_ = sides
        self.effects_ = effects
        self._sum_usual(history)
        self.edges_ = np.empty(0, np.float32)
        self.residuals_: Bytes = np.empty((0, 2), np.int8)
        self.directions_ = directions(self.items_.factors_, history.item_counts)
        # Low rank misses nothing once it is as high as the number of items.
        self.missed_share_ = max(
            0.0, 1 - self.items_.factors_.shape[1] / int(np.count_nonzero(history.item_counts))
        )
        user_moments = moments(self.users_.factors_, history.user_counts)
        item_moments = moments(self.items_.factors_, history.item_counts)
        self.users_.fill_unrated(history.user_counts, history.user_features, item_moments)
        self.items_.fill_unrated(history.item_counts, history.item_features, user_moments)
        return self

    def learn_link(
        self, edges: Floats, level_values: Doubles, cuts: Doubles | Floats, history: Ratings
    ) -> None:
        self.edges_, self.level_values_, self.cuts_ = edges, level_values, cuts.astype(np.float32)
        self.cuts_[history.user_counts == 0] = np.average(cuts, axis=0, weights=history.user_counts)

    def for_users(self, users: Codes, history: Ratings) -> Self:
        """A copy for these users of `history` alone."""
        kept = copy.copy(self)
        kept.users_, kept.items_ = self.users_.take(users), self.items_.for_others(users)
        kept.effects_ = [effect.for_users(users) for effect in self.effects_]
        kept.user_usual_, kept.residuals_ = self.user_usual_[users], self.residuals_[history.rows_of(users)]
        if len(self.edges_):
            kept.cuts_ = self.cuts_[users]
        return kept

    def moved(self, sides: list[Side], effects: list[Effect], cuts: Floats | None, history: Ratings) -> Self:
        """A posterior with the same link and other parameters. An excerpt leaves the averages as they are."""
        moved = copy.copy(self)
        if history.whole is None:
            moved.learn(sides, effects, history)
            if cuts is not None:
                moved.learn_link(self.edges_, self.level_values_, cuts, history)
            return moved
        moved.users_, moved.effects_ = sides[0], effects
        moved._sum_usual(history)
        if cuts is not None:
            moved.cuts_ = cuts
        return moved

    def _sum_usual(self, history: Ratings) -> None:
        self.user_usual_ = np.zeros(history.n_users, np.float32)
        self.item_usual_ = np.zeros(history.n_items, np.float32)
        for effect in self.effects_:
            usual = self.item_usual_ if effect.owner == "item" else self.user_usual_
            usual[: len(effect.usual_)] += effect.usual_

    def residuals(self, rows: Ratings, history: Ratings) -> Bytes:
        """The residuals of `rows`, which are part of `history`: with their dates, and without."""

        def block(start: int, stop: int) -> Bytes:
            pairs = rows.pairs.take(slice(start, stop))
            views = (self.score(view, history, fitted=True) for view in (pairs, pairs.undated()))
            expected = np.column_stack([self.expected(pairs.users, scores) for scores in views])
            return to_bytes(rows.values[start:stop, None] - expected)

        return np.concatenate([np.empty((0, 2), np.int8), *run_blocks(block, even_blocks(len(rows)))])

    def score(self, pairs: Pairs, history: Ratings, fitted: bool = False) -> Scores:
        """`fitted` says that the pairs are rows of `history`."""
        users, items = pairs.users, pairs.items
        variances = (
            self.users_.variances_.take(users) + self.items_.variances_.take(items) + self.noise(pairs)
        )
        effects = np.zeros(len(pairs), np.float32)
        undated = pairs.times == NO_TIME
        if undated.any():
            effects += undated * (self.user_usual_.take(users) + self.item_usual_.take(items))
            variances += undated * np.float32(sum(effect.variances_.sum() for effect in self.effects_))
        if not undated.all():
            for effect in self.effects_:
                effect.add(*effect.locate(pairs, history, fitted), effects[:, None], variances)
        products = paired_products(self.users_.factors_, users, self.items_.factors_, items)
        return Scores(products + effects, np.sqrt(variances), effects)

    def noise(self, pairs: Pairs) -> Floats:
        """The variance of each pair's noise."""
        return self.users_.noise_.take(pairs.users) * self.items_.noise_.take(pairs.items)

    def expected(self, users: Codes, scores: Scores) -> Floats:
        if not len(self.edges_):
            return scores.means
        return expected_ratings(users, scores.means, scores.spreads, self.cuts_, self.level_values_)

    def linearised(self, history: Ratings) -> tuple[Floats, Floats]:
        """Factors of the undated score, each user's scaled by the link's slope around that user's mean."""
        codes = np.arange(history.n_users, dtype=np.int32)
        users = np.column_stack([self.users_.factors_, np.ones_like(self.user_usual_), self.user_usual_])
        items = np.column_stack([self.items_.factors_, self.item_usual_, np.ones_like(self.item_usual_)])
        centres = users @ np.average(items, axis=0, weights=history.item_counts).astype(np.float32)
        typical = Pairs.of(codes, np.full(len(codes), history.item_counts.argmax()))
        spreads = np.sqrt(self.users_.variances_ + self.noise(typical))
        low, high = (self.expected(codes, Scores(centres + s * spreads, spreads, spreads)) for s in (-1, 1))
        slopes = np.maximum((high - low) / (2 * spreads), 1e-3)
        users *= slopes[:, None]
        users[:, -1] += (low + high) / 2 - slopes * centres
        return users, items

"""The rule "likely": items that a user would both pick and rate highly."""

import numpy as np
from pydantic import PositiveInt

from base_models.core.arrays import Codes, Floats
from base_models.core.events import Events
from base_models.core.histories import Histories
from base_models.core.model import Cost
from base_models.core.products import Quantised
from base_models.core.ranker import Ranker, Signals
from base_models.core.ratings import Groups
from base_models.core.simd import zero_rows
from base_models.factors.biased_mf import BiasedMF
from base_models.factors.model import count_penalty
from base_models.factors.ridge import Side, solve_rows
from base_models.rankers.propensity import CHANCE_WEIGHT, Propensity
from base_models.rankers.samples import sample_users

_MOST_EVENTS = 20_000_000
_FOLD_IN_STEPS = 3
_FACTOR_SIZE = 0.15


class Likely(Ranker):
    """chance x exp(0.6 z), where z is the predicted rating in standard deviations.

    This orders items as `rank="likely"` does on a blend of ratings, with a `BiasedMF` in the blend's place.
    The chance is a low-rank reconstruction of the history plus recent popularity, which is all that an empty
    history has. Without ratings, z is 0. The stacker gets z as a signal. Memory is about 200 + 2 `n_factors`
    numbers an item.

    Args:
        n_factors, n_epochs: Those of the `BiasedMF`.
        name, random_state, stacked: As in `Ranker`.
    """

    n_factors: PositiveInt = 32
    n_epochs: PositiveInt = 12

    def _fit(self, events: Events) -> None:
        chance = Propensity.of(events)
        self.projection_, self.picks_, self.prior_ = (
            chance.projection,
            chance.items.for_scoring(),
            chance.prior,
        )
        self.scale_ = None
        sample = events.subset(sample_users(events, _MOST_EVENTS, self.random_state)[events.users])
        if sample.rating_range:
            ratings = sample.ratings()
            self.scale_ = float(ratings.values.mean(dtype=np.float64)), float(ratings.values.std())
            model = self._model().fit(ratings.with_values(self._standardised(ratings.values)))
            self.item_factors_, self.item_bias_ = (
                model.item_factors_,
                model.item_bias_ + np.float32(model.mean_),
            )
            self.quantised_ = Quantised.of(model.item_factors_).for_scoring()
            self.reg_, self.mean_count_ = model.reg_, model.mean_counts_[0]

    def _score(self, histories: Histories) -> Floats:
        chance = Propensity(self.projection_, Quantised(*self.picks_), self.prior_)
        scores = chance.chances(histories.product(self.projection_, 1))
        if self.scale_:
            users = histories.derived(self, lambda: self._fold_in(histories))
            ratings = Quantised.of(users.factors).dot(Quantised(*self.quantised_)) + self.item_bias_
            scores *= np.exp(ratings / np.float32(CHANCE_WEIGHT))
        return scores

    def _signals(self, histories: Histories, items: Codes) -> Signals:
        if not self.scale_:
            return {}
        users = histories.derived(self, lambda: self._fold_in(histories))
        taste = np.einsum("uk,uck->uc", users.factors, self.item_factors_[items])
        return {"rating": taste + self.item_bias_[items] + users.bias[:, None], "taste": taste}

    def item_vectors(self) -> Floats:
        return self.projection_

    def _fold_in(self, histories: Histories) -> Side:
        rated = histories.subset(~np.isnan(histories.values))
        users = Side(zero_rows(len(rated), self.n_factors), np.zeros(len(rated), np.float32))
        solve_rows(
            Groups(rated.starts, rated.items, self._standardised(rated.values)),
            users,
            Side(self.item_factors_, self.item_bias_),
            count_penalty(rated.lengths, self.mean_count_).scaled(self.reg_),
            _FOLD_IN_STEPS,
            unit=_FACTOR_SIZE,
        )
        return users

    def _standardised(self, values: Floats) -> Floats:
        mean, deviation = np.array(self.scale_, np.float32)
        return np.asarray((values - mean) / deviation)

    def _model(self) -> BiasedMF:
        return BiasedMF(n_factors=self.n_factors, n_epochs=self.n_epochs, random_state=self.random_state)

    def cost(self, events: Events) -> Cost:
        n_events = min(len(events), _MOST_EVENTS)
        return Cost(
            seconds=(2e-7 + 1.5e-8 * self.n_epochs) * n_events + 2e-5 * events.n_items,
            memory=90.0 * n_events + 3000.0 * events.n_items,
        )

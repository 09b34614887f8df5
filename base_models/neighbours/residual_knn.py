"""Item neighbourhoods that correct another model."""

from dataclasses import field
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import InstanceOf, NonNegativeFloat, PositiveFloat, PositiveInt

from base_models.core.arrays import Codes, Floats, Mask
from base_models.core.model import Cost, Forecast, Model
from base_models.core.ratings import Groups, Pairs, Ratings
from base_models.core.threads import even_blocks
from base_models.factors.biased_mf import BiasedMF
from base_models.neighbours.knn import ItemKNN
from base_models.neighbours.nearest import Nearest


class ResidualKNN(ItemKNN):
    """base(u, i) + sum of w_j e_uj / (reg + sum of w_j), where e is the error of `base` on its own ratings.

    A factor model misses what only a few items share, such as being parts of one series, and the nearest
    items' errors restore it (Toescher, Jahrer and Bell, "The BigChaos Solution", 2009). The weights w are
    those of `ItemKNN`. Each fit trains its own copy of `base`, so a blend needs no second one: the signals
    hold the `correction`, and the base's own under `base_`.

    A pair with no neighbour gets the base's prediction. Memory is that of `base` and of `ItemKNN`, and two
    bytes a rating.

    Args:
        base: The model to correct. By default `BiasedMF()`.
        similarity, n_neighbors, shrinkage, power, reg, time_boost, time_scales, max_links: As in `ItemKNN`.
        name, random_state: As in `Model`.
    """

    base: InstanceOf[Model] = field(default_factory=BiasedMF)
    power: PositiveFloat = 2.5
    reg: NonNegativeFloat = 0.06
    time_boost: NonNegativeFloat = 0.0
    max_links: PositiveInt = 128

    uses_attributes: ClassVar[bool] = True  # The base decides what to do with unrated codes.

    def _fit(self, ratings: Ratings) -> None:
        seed = int(np.random.default_rng([self.random_state, self.base.random_state]).integers(2**31))
        self.base_ = self.base.unfitted(random_state=seed).fit(ratings)
        self.errors_ = self._errors(ratings)
        super()._fit(ratings)

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self._update_base(ratings, fresh, before)
        super()._update(ratings, fresh, before)

    def _update_users(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self._update_base(ratings, fresh, before)
        super()._update_users(ratings, fresh, before)

    def _keep_users(self, users: Codes, before: Ratings) -> None:
        self.errors_ = self.errors_[before.rows_of(users)]

    def _update_base(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self.base_ = self.base_.update(ratings, fresh)
        active = np.zeros(ratings.n_users, np.bool_)
        active[ratings.users[fresh]] = True
        stale, errors = active[ratings.users], np.empty(len(ratings), np.float16)
        errors[~stale], errors[stale] = (
            self.errors_[~active[before.users]],
            self._errors(ratings.subset(stale)),
        )
        self.errors_ = errors

    def _errors(self, ratings: Ratings) -> NDArray[np.float16]:
        errors = np.empty(len(ratings), np.float16)
        for start, stop in even_blocks(len(ratings), 1 << 20):
            rows = slice(start, stop)
            errors[rows] = ratings.values[rows] - self.base_.predict(ratings.pairs.take(rows))
        return errors

    def _predict(self, pairs: Pairs) -> Forecast:
        base = self.base_.forecast(pairs)
        corrected = self._correct(base.values, pairs)
        signals = {"correction": corrected.values - base.values, **corrected.signals}
        signals |= {f"base_{name}": signal for name, signal in base.signals.items()}
        return Forecast(corrected.values, base.covered, signals)

    def _residuals(self, owners: Codes, groups: Groups, nearest: Nearest) -> Floats:
        return self.errors_.take(nearest.entries).astype(np.float32)

    def factors(self) -> tuple[Floats, Floats] | None:
        return self.base_.factors()

    def abridged(self, share: float, ratings: Ratings) -> Self:
        return self.unfitted(base=self.base.abridged(share, ratings))

    def cost(self, ratings: Ratings) -> Cost:
        base, own = self.base.cost(ratings), super().cost(ratings)
        return Cost(
            base.seconds + own.seconds + 2e-7 * len(ratings), base.memory + own.memory + 2.0 * len(ratings)
        )

"""The contract of a base predictor."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from base_models.core.arrays import Floats, Mask
from base_models.core.component import Component
from base_models.core.errors import BlendError, DivergedError
from base_models.core.ratings import Pairs, Ratings
from base_models.core.threads import serial_blas

# Ratings have unit variance, so a prediction this large is a blow-up that has not yet overflowed.
_ABSURD = 1e4


@dataclass(frozen=True)
class Forecast:
    """Predictions with what the model knows about them."""

    values: Floats
    covered: Mask | None = None
    """Rows predicted without a fallback. Left out, it is the rows whose user and item are both known."""
    signals: Mapping[str, Floats] = field(default_factory=dict)
    """Finite per-row hints for the stacker, such as a neighbourhood weight. Names never vary by fit."""


class Cost(NamedTuple):
    """A rough estimate for one fit, used to plan a run."""

    seconds: float
    """On one core."""
    memory: float
    """Peak bytes beyond the `Ratings` and their groupings."""


class Model(Component):
    """A predictor of ratings from integer codes.

    Write `_fit` and `_predict`. Ratings arrive standardised to mean 0 and variance 1, and predictions are
    not clipped. A user or item that this fit saw no rating of reaches `_predict` as `UNKNOWN`.
    `history_` is the ratings that were fitted; all models of a blend share one copy.
    """

    name: str | None = None
    """The column's name in a blend. By default it is the class name."""
    random_state: int = 0

    uses_attributes: ClassVar[bool] = False
    """True for a model that predicts unrated users and items from attributes, and so keeps their codes."""
    cache_version: ClassVar[int | str | None] = None
    """A class of your own is cached only if its own body sets this. Change it when its results change."""

    @property
    def label(self) -> str:
        return self.name or self.kind

    def fit(self, ratings: Ratings) -> Self:
        """Learn from `ratings`, forgetting any earlier fit."""
        for name in self.learned():
            delattr(self, name)
        self.history_ = ratings
        with serial_blas:
            self._fit(ratings)
        return self._checked()

    def update(self, ratings: Ratings, fresh: Mask) -> Self:
        """A copy that has also learned the rows marked `fresh`. This model is left as it is.

        `ratings` is the whole new history. Old codes keep their meaning, and new ones follow them.
        """
        updated = copy.copy(self)
        updated.history_ = ratings
        with serial_blas:
            updated._update(ratings, fresh, self.history_)
        return updated._checked()

    def predict(self, pairs: Pairs) -> Floats:
        return self.forecast(pairs).values

    def forecast(self, pairs: Pairs) -> Forecast:
        """Predict `pairs`. A row's result never depends on the other rows."""
        known_user = self.history_.user_counts[pairs.users] > 0
        known_item = self.history_.item_counts[pairs.items] > 0
        if not self.uses_attributes:
            pairs = Pairs(pairs.users * known_user, pairs.items * known_item, pairs.times)
        with serial_blas:
            answer = self._predict(pairs)
        forecast = answer if isinstance(answer, Forecast) else Forecast(answer)
        values = np.asarray(forecast.values, np.float32)
        if values.shape != (len(pairs),):
            raise BlendError(f"{self.label} gave predictions of shape {values.shape} for {len(pairs)} pairs.")
        if not (np.abs(values) < _ABSURD).all():
            raise self._diverged()
        covered = known_user & known_item if forecast.covered is None else forecast.covered
        return Forecast(values, covered, forecast.signals)

    def factors(self) -> tuple[Floats, Floats] | None:
        """Matrices with a row per user and per item whose product approximates undated predictions.

        Biases are included as columns. Top-N lists pick their candidates with them.
        """
        return None

    def cost(self, ratings: Ratings) -> Cost:
        return Cost(seconds=1e-6 * len(ratings), memory=32.0 * len(ratings))

    def _fit(self, ratings: Ratings) -> None:
        raise NotImplementedError

    def _predict(self, pairs: Pairs) -> Floats | Forecast:
        raise NotImplementedError

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        """Fold in the fresh rows by replacing learned arrays, never writing into them. By default, refit."""
        self.fit(ratings)

    def _checked(self) -> Self:
        """Catch divergence at once, on a sample of the fitted rows."""
        self.forecast(
            self.history_.pairs.take(np.arange(0, len(self.history_), len(self.history_) // 64 + 1))
        )
        return self

    def _diverged(self) -> DivergedError:
        advice = " Lower its learning_rate." if hasattr(self, "learning_rate") else ""
        return DivergedError(f"{self.label} diverged: its predictions are not finite or are absurd.{advice}")

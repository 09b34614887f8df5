"""The contract of a base predictor."""

import copy
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from base_models.core.arrays import Codes, Floats, Mask
from base_models.core.component import Component
from base_models.core.errors import BlendError, DivergedError
from base_models.core.ratings import Pairs, Ratings
from base_models.core.threads import serial_blas

# Ratings have unit variance, so a prediction this large is a blow-up that has not yet overflowed.
_ABSURD = 1e4


@dataclass(frozen=True)
class Forecast:
    """Predictions with what the model knows about them.

    Args:
        values: A prediction for each pair, in standardised units.
        covered: Whether each pair was predicted without a fallback. Left out, it is true where both the user
            and the item are known.
        signals: Extra inputs for the stacker by name, such as a neighbourhood weight: a finite number for
            each pair. Every fit must give the same names.
    """

    values: Floats
    covered: Mask | None = None
    signals: Mapping[str, Floats] = field(default_factory=dict)


class Cost(NamedTuple):
    """A rough estimate for one fit, used to plan a run.

    Args:
        seconds: The time on one core.
        memory: Peak bytes beyond the `Ratings` and their groupings.
    """

    seconds: float
    memory: float


class Model(Component, kind="_Model"):
    """A predictor of ratings from integer codes.

    Ratings arrive standardised to mean 0 and variance 1, and predictions are not clipped. A subclass declares
    its settings as annotated class attributes, and writes these methods:

    - `_fit(ratings)` learns from `Ratings`, and keeps the result in attributes whose names end in `_`.
    - `_predict(pairs)` returns an array with a prediction for each of the `Pairs`, or a `Forecast`. A user or
      item that this fit saw no rating of arrives as `UNKNOWN`.
    - `_update(ratings, fresh, before)` is optional. It gets the arguments of `update` and the earlier
      history, and must replace learned arrays, never write into them. By default it refits.

    Args:
        name: The model's name in a blend. By default it is the class name.
        random_state: The seed of the model's random numbers.

    Attributes:
        history_: The ratings that were fitted. All models of a blend share one copy.
        uses_attributes: Set it to True in a class that predicts unrated users and items from attributes.
            `_predict` then gets their own codes.
        cache_version: Set it to a number or a text to let the job cache keep the results of your class, and
            change it whenever they would change. A subclass must set its own.

    Raises:
        BlendError: A setting is unknown or has an invalid value.
    """

    name: str | None = None
    random_state: int = 0

    uses_attributes: ClassVar[bool] = False
    cache_version: ClassVar[int | str | None] = None

    _per_user: ClassVar[tuple[str, ...] | None] = None
    """The learned arrays with a row for each user. A built-in model that sets it writes `_update_users`."""

    @property
    def label(self) -> str:
        """The model's name in a blend."""
        return self.name or self.kind

    def fit(self, ratings: Ratings) -> Self:
        """Learn from `ratings`, forgetting any earlier fit.

        Args:
            ratings: Standardised ratings.

        Returns:
            This model.

        Raises:
            DivergedError: Its predictions of the fitted rows are not finite or are absurdly large.
            BlendError: `_predict` returned the wrong shape.
        """
        for name in self.learned():
            delattr(self, name)
        self.history_ = ratings
        with serial_blas:
            self._fit(ratings)
        return self._checked()

    def update(self, ratings: Ratings, fresh: Mask) -> Self:
        """Learn further ratings, in a copy. This model is left as it is.

        In a copy that `for_users` made for an excerpt, only the users learn, each apart from the others.

        Args:
            ratings: The whole new history. Old codes keep their meaning, and new ones follow them.
            fresh: True for each row of `ratings` that is new or changed.

        Returns:
            The updated copy.

        Raises:
            DivergedError, BlendError: As in `fit`.
        """
        updated = copy.copy(self)
        updated.history_ = ratings
        with serial_blas:
            if ratings.whole is not None:
                updated._update_users(ratings, fresh, self.history_)
                return updated
            updated._update(ratings, fresh, self.history_)
        return updated._checked()

    @property
    def separates_users(self) -> bool:
        """Whether it is known which of the learned state belongs to each user."""
        nested = (part.separates_users for part in self.learned().values() if isinstance(part, Model))
        return self.is_built_in() and self._per_user is not None and all(nested)

    @property
    def updates_users_alone(self) -> bool:
        """Whether a user's new ratings can be learned without those of the other users."""
        nested = (part.updates_users_alone for part in self.learned().values() if isinstance(part, Model))
        return self.separates_users and all(nested)

    def for_users(self, users: Codes, history: Ratings) -> Self:
        """A copy that knows only some users, and shares what was learned of the items.

        Args:
            users: Their codes, which become their positions. The first is `UNKNOWN`, and so is a new user.
            history: The fitted ratings `of_users`.

        Returns:
            The copy. Unless the model `separates_users`, it is fitted afresh on `history`.
        """
        if not self.separates_users:
            return self.unfitted().fit(history)
        kept = copy.copy(self)
        kept.history_ = history
        for name, learned in self.learned().items():
            if isinstance(learned, Model):
                setattr(kept, name, learned.for_users(users, history))
            elif name in (self._per_user or ()):
                setattr(kept, name, learned[users])
        kept._keep_users(users, self.history_)
        return kept

    def predict(self, pairs: Pairs) -> Floats:
        """Predict ratings.

        Args:
            pairs: Queries, in the codes of the fitted ratings.

        Returns:
            A prediction for each pair, in standardised units.

        Raises:
            DivergedError, BlendError: As in `forecast`.
        """
        return self.forecast(pairs).values

    def forecast(self, pairs: Pairs) -> Forecast:
        """Predict ratings, with their coverage and signals. A row's result never depends on the other rows.

        Args:
            pairs: Queries, in the codes of the fitted ratings.

        Returns:
            A `Forecast` whose `covered` is filled in.

        Raises:
            DivergedError: A prediction is not finite or is absurdly large.
            BlendError: `_predict` returned the wrong shape.
        """
        known_user = self.history_.user_counts.take(pairs.users) > 0
        known_item = self.history_.item_counts.take(pairs.items) > 0
        known = known_user & known_item
        if not (self.uses_attributes or known.all()):
            pairs = Pairs(pairs.users * known_user, pairs.items * known_item, pairs.times)
        with nullcontext() if self.is_built_in() else serial_blas:  # Ours need no BLAS to predict.
            answer = self._predict(pairs)
        forecast = answer if isinstance(answer, Forecast) else Forecast(answer)
        values = np.asarray(forecast.values, np.float32)
        if values.shape != (len(pairs),):
            raise BlendError(f"{self.label} gave predictions of shape {values.shape} for {len(pairs)} pairs.")
        if not (np.abs(values) < _ABSURD).all():
            raise self._diverged()
        covered = known if forecast.covered is None else forecast.covered
        return Forecast(values, covered, forecast.signals)

    def factors(self) -> tuple[Floats, Floats] | None:
        """The vectors with which top-N lists pick their candidates. Override it in a factor model.

        Returns:
            A matrix with a row per user and one with a row per item, or None if the model has none. The dot
            product of two rows approximates the undated prediction, so biases are included as columns.
        """
        return None

    def abridged(self, share: float, ratings: Ratings) -> Self:
        """A quicker model to stand in for this one on a fold. Override it if less work only adds noise.

        Args:
            share: The share of the usual work to do.
            ratings: The ratings that would be fitted.

        Returns:
            An unfitted model. By default, this one.
        """
        return self

    def cost(self, ratings: Ratings) -> Cost:
        """Estimate a fit, to plan for time limits and memory. Override it if the model is slow or large.

        Args:
            ratings: The ratings that would be fitted.

        Returns:
            Rough seconds and bytes.
        """
        return Cost(seconds=1e-6 * len(ratings), memory=32.0 * len(ratings))

    def _fit(self, ratings: Ratings) -> None:
        """Learn from `ratings`, and keep the result in attributes whose names end in `_`."""
        raise NotImplementedError

    def _predict(self, pairs: Pairs) -> Floats | Forecast:
        """A prediction for each of `pairs`, as an array or a `Forecast`."""
        raise NotImplementedError

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        """Fold in the fresh rows by replacing learned arrays, never writing into them. By default, refit."""
        self.fit(ratings)

    def _update_users(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        """The users' part of `_update`, on an excerpt with the same codes as `before`."""
        raise NotImplementedError

    def _keep_users(self, users: Codes, before: Ratings) -> None:
        """For `for_users`, select the users' state that `_per_user` cannot name."""

    def _checked(self) -> Self:
        """Catch divergence at once, on a sample of the fitted rows."""
        self.forecast(
            self.history_.pairs.take(np.arange(0, len(self.history_), len(self.history_) // 64 + 1))
        )
        return self

    def _diverged(self) -> DivergedError:
        advice = " Lower its learning_rate." if hasattr(self, "learning_rate") else ""
        return DivergedError(f"{self.label} diverged: its predictions are not finite or are absurd.{advice}")

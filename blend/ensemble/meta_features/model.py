"""The meta-features of a query, from the fitted ratings alone."""

import numpy as np
from pydantic import NonNegativeInt

from base_models import NO_TIME, Baseline, Cost, Forecast, Model, Pairs, Ratings
from base_models.core import DAY, Codes, Floats, Longs, Mask, Sparse, parallel_map
from blend.ensemble.meta_features.profiles import PROFILE, profiles
from blend.ensemble.meta_features.timeline import TIMELINE, describe_timeline, first_and_last_times


class MetaFeatures(Model):
    """A baseline whose signals are the meta-features.

    Being a `Model`, it is fitted per fold, cached, saved and updated like any other, and cannot see a
    held-out rating. No feature is an absolute date, which a stacker could only memorise.
    """

    timeline: bool = True
    """Describe the ratings near the query's time. It is most of the cost."""
    n_attributes: NonNegativeInt = 24
    """How many of each side's commonest attributes are passed on."""

    uses_attributes = True
    _per_user = ()

    def _fit(self, ratings: Ratings) -> None:
        self.baseline_ = Baseline().fit(ratings)
        self.item_log_count_ = np.log1p(ratings.item_counts).astype(np.float32)
        low, high = max(float(ratings.values.min()), -3), min(float(ratings.values.max()), 3)
        self.range_ = float(low), float(max(high, low + 1e-3))
        self.profiles_ = parallel_map(lambda side: side(ratings), [self._user_profiles, self._item_profiles])
        if self.timeline:
            self.item_times_ = first_and_last_times(ratings.items, ratings.times, ratings.n_items)

    def _update_users(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self.baseline_ = self.baseline_.update(ratings, fresh)
        self.profiles_ = [self._user_profiles(ratings), self.profiles_[1]]

    def _keep_users(self, users: Codes, before: Ratings) -> None:
        self.profiles_ = [self.profiles_[0][users], self.profiles_[1]]

    def _user_profiles(self, ratings: Ratings) -> Floats:
        biases = self.baseline_.user_bias_, self.baseline_.item_bias_
        rows = ratings.users, ratings.items, ratings.values
        return profiles(*rows, *biases, self.item_log_count_, *self.range_)

    def _item_profiles(self, ratings: Ratings) -> Floats:
        biases = self.baseline_.item_bias_, self.baseline_.user_bias_
        rows = ratings.items, ratings.users, ratings.values
        return profiles(*rows, *biases, np.log1p(ratings.user_counts).astype(np.float32), *self.range_)

    def _predict(self, pairs: Pairs) -> Forecast:
        history = self.history_
        features: dict[str, Floats] = {}
        sides = ("user", pairs.users, history.user_features), ("item", pairs.items, history.item_features)
        for (side, codes, attributes), table in zip(sides, self.profiles_, strict=True):
            features.update(
                zip((f"{side}_{name}" for name in PROFILE), table.take(codes, axis=0).T, strict=True)
            )
            if attributes is not None:
                features.update(self._attributes(side, attributes, codes))
        features["support"] = np.minimum(features["user_count"], features["item_count"])
        if self.timeline:
            features.update(self._time_features(pairs))
        return Forecast(self.baseline_.predict(pairs), signals=features)

    def _attributes(self, side: str, attributes: Sparse, codes: Codes) -> dict[str, Floats]:
        rows = attributes[codes][:, : self.n_attributes].toarray()
        return {f"{side}_attribute_{number}": column for number, column in enumerate(rows.T)}

    def _time_features(self, pairs: Pairs) -> dict[str, Floats]:
        table = describe_timeline(pairs, self.history_, self.baseline_, self.item_log_count_, self.range_)
        first, last = (times.take(pairs.items) for times in self.item_times_)
        ages = {"item_age": _log_days(first, pairs.times), "item_idle": _log_days(last, pairs.times)}
        return dict(zip(TIMELINE, table, strict=True)) | ages

    def cost(self, ratings: Ratings) -> Cost:
        return Cost(seconds=5e-8 * len(ratings), memory=256.0 * (ratings.n_users + ratings.n_items))


def _log_days(since: Longs, until: Longs) -> Floats:
    elapsed = np.where((since != NO_TIME) & (until != NO_TIME), until - since, 0)
    return np.log1p(np.maximum(elapsed, 0) / DAY).astype(np.float32)

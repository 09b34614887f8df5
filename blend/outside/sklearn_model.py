"""Any scikit-learn regressor as a base model."""

from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, InstanceOf, PositiveInt

from base_models.core import (
    NO_TIME,
    BlendError,
    Cost,
    Doubles,
    Floats,
    Foreign,
    Mask,
    Model,
    Pairs,
    Ratings,
    count_folds,
    even_blocks,
    random_folds,
    serial_blas,
)
from blend.ensemble.inputs import as_matrix
from blend.ensemble.meta_features import MetaFeatures

_UNDATED_SHARE = 0.2


def _regressor(given: object) -> object:
    if isinstance(given, type) or not all(hasattr(given, name) for name in ("fit", "predict", "get_params")):
        raise ValueError("it needs a regressor such as Ridge()")
    return given


class SklearnModel(Model, Foreign):
    """A regressor on a baseline's prediction, the meta-features and the attributes of a user and an item.

    The features of a training row come from an inner fold that leaves the row out, or the regressor would
    learn to read the rating off them. Unknown users and items have zero counts and biases. An update
    refreshes the features and keeps the regressor.

    Args:
        estimator: The regressor. A copy is fitted, and is seeded where its `random_state` is None.
        meta_features: What makes the features.
        n_folds: The number of inner folds.
        max_rows: The regressor learns from a sample of about this many ratings, which bounds the memory.
    """

    estimator: Annotated[Any, AfterValidator(_regressor)]
    meta_features: InstanceOf[MetaFeatures] = Field(default_factory=lambda: MetaFeatures(n_attributes=64))
    n_folds: Annotated[int, Field(ge=2, le=100)] = 10
    max_rows: PositiveInt = 500_000

    uses_attributes = True
    pickled = ("estimator", "estimator_")

    @property
    def label(self) -> str:
        return self.name or type(self.estimator).__name__

    def _fit(self, ratings: Ratings) -> None:
        from sklearn.base import clone, is_classifier

        if hasattr(self.estimator, "__sklearn_tags__") and is_classifier(self.estimator):
            raise BlendError(f"{self.label} is a classifier. Give SklearnModel a regressor.")
        estimator = clone(self.estimator)
        unset = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: self.random_state for name in unset if name.endswith("random_state")})
        self.estimator_ = estimator.fit(*self.training_rows(ratings))
        self.meta_features_ = self.meta_features.unfitted().fit(ratings)

    def training_rows(self, ratings: Ratings) -> tuple[Doubles, Doubles]:
        """Features and ratings, where no row's features have seen its rating."""
        rng = np.random.default_rng([self.random_state, 1])
        folds = random_folds(len(ratings), self.n_folds, self.random_state)
        features, targets = [], []
        for fold in range(count_folds(len(ratings), self.n_folds, self.max_rows)):
            rows = rng.permutation(np.flatnonzero(folds == fold))[: self.max_rows]
            others = ratings.subset(folds != fold) if len(ratings) > 1 else ratings
            queries = ratings.pairs.take(rows)
            queries.times[: int(_UNDATED_SHARE * len(rows))] = NO_TIME  # Queries may come without a date.
            features.append(_features(self.meta_features.unfitted().fit(others), queries))
            targets.append(ratings.values[rows].astype(np.float64))
        return np.concatenate(features), np.concatenate(targets)

    def _predict(self, pairs: Pairs) -> Floats:
        values = np.empty(len(pairs), np.float32)
        for start, stop in even_blocks(len(pairs)):
            features = _features(self.meta_features_, pairs.take(slice(start, stop)))
            with serial_blas:
                values[start:stop] = np.ravel(self.estimator_.predict(features))
        return values

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self.meta_features_ = self.meta_features_.update(ratings, fresh)

    def cost(self, ratings: Ratings) -> Cost:
        n_rows, features = min(len(ratings), self.max_rows), self.meta_features.cost(ratings)
        n_fits = count_folds(len(ratings), self.n_folds, self.max_rows) + 1
        return Cost(
            seconds=n_fits * features.seconds + 2e-5 * n_rows,
            memory=features.memory + 32.0 * len(ratings) + 2000.0 * n_rows,
        )


def _features(meta_features: MetaFeatures, pairs: Pairs) -> Doubles:
    forecast = meta_features.forecast(pairs)
    return as_matrix([forecast.values, *forecast.signals.values()], np.float64)

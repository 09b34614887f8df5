"""What a stacker sees: base predictions with meta-features, and for held-out rows the truth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from base_models.core import Codes, Doubles, Floats, Longs, Mask
from blend.stackers.objective import Objective, Quadratic, SquaredError

Labels = NDArray[np.int8]


class Kind(IntEnum):
    """Where a query's date lies, against the ratings that the models fitted."""

    UNDATED = 0
    BACKDATED = 1  # Before its user's newest rating.
    LATEST = 2  # After that, and before the ratings end.
    FUTURE = 3


class Status(IntEnum):
    """Which of a query's ids the models fitted no rating of."""

    OK = 0
    UNKNOWN_USER = 1
    UNKNOWN_ITEM = 2
    UNKNOWN_BOTH = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class StackerInputs:
    """A row per query.

    Attributes:
        model_names: The columns of `predictions` and `covered`.
        predictions: In the ratings' units, on the scale of the objective's link, and not clipped.
        covered: Whether the model predicted the row without a fallback.
        feature_names: The columns of `features`: meta-features, then each model's signals.
        features: Column-major for queries, as stackers read them. Row-major for held-out rows to sample.
        feature_owners: For each feature, the model whose signal it is, or None.
        kinds: Each row's `Kind`.
        statuses: Each row's `Status`.
    """

    model_names: list[str]
    predictions: Doubles
    covered: Mask
    feature_names: list[str]
    feature_owners: list[str | None]
    features: Floats
    kinds: Labels
    statuses: Labels

    @classmethod
    def of_columns(cls, names: list[str], predictions: Doubles, **more: Any) -> Self:
        """Predictions of which nothing else is known, as from other tools' files."""
        zeros = np.zeros(len(predictions), np.int8)
        return cls(
            model_names=names,
            predictions=predictions,
            covered=np.broadcast_to(True, predictions.shape),
            feature_names=[],
            feature_owners=[],
            features=np.empty((len(predictions), 0), np.float32),
            kinds=zeros,
            statuses=zeros,
            **more,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()
        }
        return replace(parts[0], **arrays)

    def __len__(self) -> int:
        return len(self.predictions)

    def take(self, rows: Mask | Longs | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            if rows.all():
                return self
            rows = np.arange(len(self))[rows]  # Unlike `flatnonzero`, it refuses a mask of another length.
        arrays: dict[str, Any] = {name: _rows_of(array, rows) for name, array in self._arrays().items()}
        return replace(self, **arrays)

    def feature(self, name: str) -> Floats:
        return self.features[:, self.feature_names.index(name)]

    def only(self, model_names: Iterable[str]) -> Self:
        """The same rows without the other models' predictions and signals."""
        wanted = {*model_names, None}
        models = [column for column, name in enumerate(self.model_names) if name in wanted]
        if len(models) == len(self.model_names):
            return self
        owned = zip(self.feature_names, self.feature_owners, strict=True)
        return replace(
            self.with_features(name for name, owner in owned if owner in wanted),
            model_names=[self.model_names[column] for column in models],
            predictions=self.predictions.take(models, axis=1),
            covered=self.covered.take(models, axis=1),
        )

    def with_features(self, names: Iterable[str]) -> Self:
        """The same rows with only those of their features."""
        wanted = set(names)
        kept = [column for column, name in enumerate(self.feature_names) if name in wanted]
        return replace(
            self,
            feature_names=[self.feature_names[column] for column in kept],
            feature_owners=[self.feature_owners[column] for column in kept],
            features=self.features.take(kept, axis=1),
        )

    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


@dataclass(frozen=True, eq=False, kw_only=True)
class OutOfFold(StackerInputs):
    """`StackerInputs` for rows that the models did not fit, with the truth.

    Attributes:
        targets: What `objective` measures predictions against.
        groups: Codes, such as users. A stacker is never judged on a group that it fitted.
        weights: How much each row counts, or None if all count alike.
        probe: True where the validation scheme held the row out. The rest are for other kinds of query.
        users, items, times: The query as it was asked.
        folds: The fold that predicted the row.
    """

    targets: Doubles
    objective: Objective = field(default_factory=SquaredError)
    groups: Codes
    weights: Doubles | None = None
    probe: Mask
    users: Codes
    items: Codes
    times: Longs
    folds: Codes

    @property
    def groupings(self) -> list[Codes]:
        """The ways in which errors move together. After a cut in time an item's do, just as a user's."""
        return [self.groups, self.items] if (self.kinds == Kind.FUTURE).all() else [self.groups]

    def predicted(self, linked: Doubles) -> Doubles:
        """A stacker's output as it is served, but for any clipping."""
        return self.objective.rounded(self.objective.response(linked))

    def losses(self, linked: Doubles) -> Doubles:
        """Each row's loss under a stacker's output, scaled so that the plain mean is the weighted one."""
        return self.losses_of(self.predicted(linked))

    def losses_of(self, predictions: Doubles) -> Doubles:
        """The same for predictions on the targets' scale."""
        losses = self.objective.losses(predictions, self.targets, self.weights)
        return losses if self.weights is None else losses * (self.weights / self.weights.mean())

    def surrogate(self, linked: Doubles) -> float:
        """The weighted sum of the loss that stackers fit."""
        losses = self.objective.surrogate(linked, self.targets)
        return float(losses.sum() if self.weights is None else losses @ self.weights)

    def quadratic(self, linked: Doubles) -> Quadratic:
        """The objective's, with the rows' weights in its curvatures."""
        residuals, curvatures = self.objective.quadratic(linked, self.targets)
        if self.weights is None:
            return Quadratic(residuals, curvatures)
        return Quadratic(residuals, self.weights if curvatures is None else self.weights * curvatures)


def _rows_of(array: NDArray[Any], rows: NDArray[Any] | slice) -> NDArray[Any]:
    """`array[rows]`, for a slice or positions, in the same memory order, and several times faster."""
    if isinstance(rows, slice) or not array.flags.forc:
        return array[rows]
    return array.T.take(rows, axis=1).T if np.isfortran(array) else array.take(rows, axis=0)

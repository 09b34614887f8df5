"""What a stacker sees: base predictions with meta-features, and for held-out rows the truth."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from base_models.core.arrays import Codes, Doubles, Floats, Longs, Mask


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """A row per query. Predictions are on the ratings' own scale and not clipped."""

    model_names: list[str]
    predictions: Doubles
    feature_names: list[str]
    """A model's own signals are named `model/signal`."""
    features: Floats

    def __len__(self) -> int:
        return len(self.predictions)

    def take(self, rows: Mask | Longs | slice) -> Self:
        taken: dict[str, Any] = {name: array[rows] for name, array in self._arrays().items()}
        return replace(self, **taken)

    def feature(self, name: str) -> Floats:
        return self.features[:, self.feature_names.index(name)]

    def to_state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()
        }
        return replace(parts[0], **arrays)

    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in self.to_state().items() if isinstance(value, np.ndarray)}


@dataclass(frozen=True, eq=False, kw_only=True)
class OutOfFold(Evidence):
    """Evidence on rows that the models did not fit, with their targets and keys."""

    targets: Doubles
    covered: Mask
    """Per row and model: was it predicted without a fallback?"""
    users: Codes
    """Stackers are judged on whole users that they did not fit. Without users, number the rows."""
    items: Codes
    times: Longs
    folds: Codes
    forward: bool = False
    """True if the rows lie after everything that the models fitted."""

    def only(self, model_names: Iterable[str]) -> Self:
        """The same rows without the other models' predictions and signals."""
        wanted = set(model_names)
        models = [column for column, name in enumerate(self.model_names) if name in wanted]
        if len(models) == len(self.model_names):
            return self
        owners = (name.rpartition("/")[0] for name in self.feature_names)
        features = [column for column, owner in enumerate(owners) if not owner or owner in wanted]
        return replace(
            self,
            model_names=[self.model_names[column] for column in models],
            predictions=self.predictions.take(models, axis=1),
            covered=self.covered.take(models, axis=1),
            feature_names=[self.feature_names[column] for column in features],
            features=self.features.take(features, axis=1),
        )


def as_matrix(columns: Mapping[str, NDArray[Any]], n_rows: int, dtype: type[np.generic]) -> NDArray[Any]:
    """Named columns side by side, in row-major order."""
    stacked = np.array(list(columns.values()), dtype).reshape(len(columns), n_rows)
    return np.ascontiguousarray(stacked.T)

"""The contract of a stacker for lists."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from base_models.core import UNKNOWN, Codes, Component, Doubles, Floats, Longs, Mask, even_blocks, serial_blas

_BLOCK = 256  # Queries. A stacker works on copies of their features.


class Candidates(NamedTuple):
    """The items drawn for some queries, and what is known of each."""

    items: Codes
    """Queries by places, padded with `UNKNOWN`."""
    features: Floats
    """Queries by places by features."""

    def take(self, queries: Longs | Mask | slice) -> "Candidates":
        return Candidates(self.items[queries], self.features[queries])


class ListStacker(Component, kind="_ListStacker"):
    """Learns to order candidates. Write `_fit` and `_predict`; state is kept as in a `Model`.

    Args:
        name: The stacker's name on the leaderboard. By default, its kind.
        random_state: The seed of its random choices.
    """

    name: str | None = None
    random_state: int = 0

    @property
    def label(self) -> str:
        return self.name or self.kind

    def usable(self, say: Callable[[str], None]) -> bool:
        """Whether this machine can fit the stacker. If not, it says why."""
        return True

    def fit(self, candidates: Candidates, hits: Mask) -> Self:
        """Learn from queries that each have one of `hits` among their candidates. Returns this stacker."""
        with serial_blas:
            self._fit(candidates, hits)
        return self

    def predict(self, candidates: Candidates) -> Floats:
        """Queries by places: a score that never depends on the other candidates, and -inf for padding."""
        scores = np.empty(candidates.items.shape, np.float32)
        for start, stop in even_blocks(len(scores), _BLOCK):
            features = candidates.features[start:stop]
            rows = features.reshape(-1, features.shape[2])
            scores[start:stop] = self._predict(rows).reshape(features.shape[:2])
        return np.where(candidates.items == UNKNOWN, np.float32(-np.inf), scores)

    def _fit(self, candidates: Candidates, hits: Mask) -> None:
        raise NotImplementedError

    def _predict(self, features: Floats) -> Floats | Doubles:
        """A score for each row of `features`."""
        raise NotImplementedError

"""How alike two items are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from base_models.core import Codes, Floats, Longs, Mask, Sparse
from base_models.core.products import Quantised, product
from base_models.rankers.attributes import attribute_vectors
from base_models.rankers.propensity import Propensity
from blend.ensemble import Artifact
from blend.serving.lists.prepared import prepared

_PRIOR_EVENTS = 5
"""An item with this many events has its vector shortened to the root of a half, since it is partly noise."""


@dataclass(frozen=True, eq=False)
class Similarity:
    """The mean cosine of the items' fitted vectors or, if either has no event, that of their attributes."""

    vectors: Quantised
    fitted: Mask
    attributes: Sparse
    holders: Sparse
    """The transpose of `attributes`."""

    @classmethod
    def of(cls, artifact: Artifact) -> Self:
        return prepared(artifact, cls, lambda: cls._build(artifact))

    @property
    def described(self) -> Mask:
        """The items that can be compared at all."""
        return np.asarray(self.fitted | (np.diff(self.attributes.indptr) > 0))

    def to_all(self, items: Codes) -> Floats:
        """`items` by every item code. Items with no event are like an item only if it has none either."""
        scores, new = self.vectors.take(items).dot(self.vectors), ~self.fitted[items]
        scores[:, ~self.fitted] = 0
        scores[new] = product(self.attributes[items[new]], self.holders)
        return scores

    def between(self, rows: Codes, columns: Codes) -> Floats:
        scores = self.vectors.take(rows).dot(self.vectors.take(columns))
        if (new := ~np.outer(self.fitted[rows], self.fitted[columns])).any():
            scores[new] = (self.attributes[rows] @ self.attributes[columns].T).toarray()[new]
        return scores

    @classmethod
    def _build(cls, artifact: Artifact) -> Self:
        """From the rankers' vectors, or else the quick rule's, and the factors of the first rating model."""
        history, lists, ratings = artifact.history, artifact.lists, artifact.ratings
        parts = [own for each in (lists.rankers if lists else ()) if (own := each.item_vectors()) is not None]
        if not parts:
            parts.append(prepared(lists or ratings, Propensity, lambda: Propensity.of(history)).projection)
        if ratings and (factors := next(filter(None, (m.factors() for m in ratings.models)), None)):
            rated = ratings.history.item_counts
            centred = factors[1] - np.average(factors[1], axis=0, weights=rated)
            if centred.shape[1] > 2:  # Biases alone tell quality, and not kind.
                parts.append(np.asarray(centred * (rated > 0)[:, None], np.float32))
        counts = np.pad(history.item_counts, (0, len(artifact.items) - history.n_items))
        vectors = np.hstack([_shrunk_directions(part, counts) for part in parts]) / np.float32(
            len(parts) ** 0.5
        )
        attributes = attribute_vectors(history.item_features, len(counts))
        return cls(Quantised.of(vectors), np.asarray(vectors.any(axis=1)), attributes, attributes.T.tocsr())


def _shrunk_directions(vectors: Floats, counts: Longs) -> Floats:
    vectors = np.pad(vectors, [(0, len(counts) - len(vectors)), (0, 0)])
    lengths = np.sqrt(counts / (counts + _PRIOR_EVENTS)) / np.maximum(np.linalg.norm(vectors, axis=1), 1e-12)
    return np.asarray(vectors * lengths[:, None], np.float32)

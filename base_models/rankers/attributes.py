"""Rankers that read the attributes of items or of users."""

import numpy as np
import scipy

from base_models.core.arrays import Floats
from base_models.core.events import Events, padded
from base_models.core.histories import Histories
from base_models.core.products import product, scaled
from base_models.core.ranker import Ranker
from base_models.core.sparse import Sparse
from base_models.rankers.weights import inverse_power, recency

_HALF_LIFE = 8
_PRIOR_EVENTS = 200


class ItemAttributes(Ranker):
    """The mean cosine between an item's attributes and those of the history's items.

    Rare attributes weigh more (TF-IDF), and so do newer events if the events have an order. An item with no
    event is scored like any other. An empty history scores 0, as does everything if items have no
    attributes. Memory is twice that of the attributes.

    Args:
        name, random_state, stacked: As in `Ranker`.
    """

    def _fit(self, events: Events) -> None:
        self.vectors_ = attribute_vectors(events.item_features, events.n_items)
        self.holders_ = self.vectors_.T.tocsr()

    def _score(self, histories: Histories) -> Floats:
        weights = recency(histories, _HALF_LIFE) if self.events_.is_ordered else histories.weights
        shares = weights / (histories.means(weights) * histories.lengths)[histories.owners]
        return product(histories.matrix(shares) @ self.vectors_, self.holders_)


class UserAttributes(Ranker):
    """An item's share of the hits of the users who have an attribute, summed over the user's attributes.

    It needs no event in the history. A user with no attributes and an item with no hit score 0. Memory is 8
    bytes for each attribute and item that occur together.

    Args:
        name, random_state, stacked: As in `Ranker`.
    """

    def _fit(self, events: Events) -> None:
        features = _or_nothing(events.user_features, events.n_users)
        hits = features.T.tocsr() @ events.histories().matrix(events.likes(events.values))
        totals = abs(hits).sum(axis=1) + np.float32(_PRIOR_EVENTS)
        self.shares_ = scaled(hits, 1 / totals, np.ones(events.n_items, np.float32))

    def _score(self, histories: Histories) -> Floats:
        if histories.features is None or histories.features.shape[1] != self.shares_.shape[0]:
            return np.zeros(histories.n_items, np.float32)
        return product(histories.features, self.shares_)


def attribute_vectors(item_features: Sparse | None, n_items: int) -> Sparse:
    """A row of length 1 for each item with attributes, in which the rare ones weigh more."""
    features = _or_nothing(item_features, n_items)
    n_holders = np.bincount(features.indices, minlength=features.shape[1])
    rarity = np.log1p(n_items * inverse_power(n_holders, 1))
    lengths = np.sqrt(features.power(2) @ rarity**2)
    return scaled(features, 1 / np.maximum(lengths, np.float32(1e-9)), rarity)


def _or_nothing(features: Sparse | None, n_rows: int) -> Sparse:
    empty = scipy.sparse.csr_array((n_rows, 0), dtype=np.float32)
    return empty if (features := padded(features, n_rows)) is None else features.astype(np.float32)

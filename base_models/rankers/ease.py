"""A linear autoencoder of histories."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from base_models.core.arrays import Floats
from base_models.core.events import Events
from base_models.core.model import Cost
from base_models.core.sparse import Sparse
from base_models.rankers.item_to_item import ItemToItem
from base_models.rankers.regression import regress, regression_cost
from base_models.rankers.samples import sample_histories
from base_models.rankers.weights import inverse_power

_MOST_EVENTS = 10_000_000
_USER_DAMPING = 0.4


class EASE(ItemToItem):
    """x B, where column j of B is the ridge regression of item j on all other items, over the users.

    From Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", 2019. A user with n events has the
    weight n^-0.4, and the weights of a popular item are penalised more. An empty history and an item with no
    event score 0. Up to `max_items`, B is exact and takes 4 bytes for each pair of items, and four times that
    while fitting. Past it, clusters of related items are regressed apart, and an item keeps 300 weights.

    Args:
        reg: The L2 weight. None follows the data: an item's events, plus three times the mean, plus 20.
        max_items: No matrix is dense in more items than this.
        name, random_state, stacked: As in `Ranker`.
    """

    reg: PositiveFloat | None = None
    max_items: PositiveInt = 4096

    slow_to_fit: ClassVar[bool] = True

    def _fit_weights(self, events: Events) -> Sparse | Floats:
        histories = sample_histories(events, _MOST_EVENTS, self.random_state)
        weights = inverse_power(histories.lengths, _USER_DAMPING / 2)[histories.owners]
        seen = histories.matrix(weights / np.sqrt(np.mean(weights**2)))
        counts = np.bincount(histories.items, minlength=events.n_items)
        penalties = (
            np.full(len(counts), self.reg) if self.reg else counts + 3 * counts[counts > 0].mean() + 20
        )
        return regress(seen, seen, penalties.astype(np.float32), self.max_items)

    def cost(self, events: Events) -> Cost:
        share = min(_MOST_EVENTS / len(events), 1)
        n_pairs = share * float(np.square(events.user_counts).sum())
        return regression_cost(share * len(events), n_pairs, events.n_items, self.max_items)

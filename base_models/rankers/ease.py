"""A linear autoencoder of histories."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from base_models.core.events import Events
from base_models.core.model import Cost
from base_models.rankers.item_to_item import ItemToItem, inverse_power
from base_models.rankers.regression import regress
from base_models.rankers.samples import sample_histories

_MOST_EVENTS = 10_000_000


class EASE(ItemToItem):
    """x B, where column j of B is the ridge regression of item j on all other items, over the users.

    Args:
        reg: The L2 weight. None follows the data.
        max_items: The most items in one regression.
        name, random_state: As in `Ranker`.
    """

    reg: PositiveFloat | None = None
    max_items: PositiveInt = 4096

    refits_on_update: ClassVar[bool] = False

    def _fit(self, events: Events) -> None:
        histories = sample_histories(events, _MOST_EVENTS, self.random_state)
        weights = inverse_power(histories.lengths, 0.15) * (len(histories.items) / len(histories)) ** 0.15
        reg = self.reg or 3 * len(histories.items) / np.count_nonzero(events.item_counts) + 30
        seen = histories.matrix(weights[histories.owners])
        self.weights_ = regress(seen, seen, np.full(events.n_items, reg, np.float32), self.max_items)

    def cost(self, events: Events) -> Cost:
        return Cost(2.0, 4e8)

"""A random walk from a history's items through their users to other items."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from base_models.core.events import Events
from base_models.core.model import Cost
from base_models.core.products import scaled
from base_models.core.sparse import Sparse
from base_models.rankers.item_to_item import ItemToItem, links_cost, strongest_links
from base_models.rankers.samples import sample_histories
from base_models.rankers.weights import inverse_power

_MOST_EVENTS = 20_000_000


class RandomWalk(ItemToItem):
    """x W, where W = D_i^-source_damping X' D_u^-1 X D_i^-target_damping, keeping the highest of each row.

    X marks the items of each user, and D_u and D_i hold its row and column sums. This is RP3beta (Paudel et
    al., "Updatable, Accurate, Diverse, and Scalable Recommendations for Interactive Applications", 2016).
    An empty history and an item with no event score 0. Memory is 8 bytes for each of `n_neighbours` an item.

    Args:
        n_neighbours: The weights kept for each item.
        source_damping: How much less a popular item of the history says.
        target_damping: How much a popular item's score is held back.
        name, random_state, stacked: As in `Ranker`.
    """

    n_neighbours: PositiveInt = 300
    source_damping: NonNegativeFloat = 0.7
    target_damping: NonNegativeFloat = 0.3

    def _fit_weights(self, events: Events) -> Sparse:
        histories = sample_histories(events, _MOST_EVENTS, self.random_state)
        seen, counts = histories.matrix(1), np.bincount(histories.items, minlength=events.n_items)
        halves = inverse_power(histories.lengths, 0.5)
        return strongest_links(
            scaled(seen, halves, inverse_power(counts, self.source_damping)).T.tocsr(),
            scaled(seen, halves, inverse_power(counts, self.target_damping)),
            self.n_neighbours,
            events.by_popularity,
        )

    def cost(self, events: Events) -> Cost:
        return links_cost(min(len(events), _MOST_EVENTS), events.n_items, self.n_neighbours)

"""Item-to-item links with their largest eigenvalues damped."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from base_models.core.arrays import Codes, Floats
from base_models.core.events import Events
from base_models.core.histories import Histories
from base_models.core.model import Cost
from base_models.core.products import Quantised, scaled
from base_models.core.ranker import Signals
from base_models.core.sparse import Sparse
from base_models.core.subspace import directions_cost, top_directions
from base_models.rankers.item_to_item import ItemToItem, links_cost, strongest_links
from base_models.rankers.samples import sample_histories
from base_models.rankers.weights import history_views, inverse_power

_MOST_EVENTS = 10_000_000
_USER_DAMPING, _ITEM_DAMPING, _BALANCE = 0.3, 0.4, 0.27
_N_PASSES = 3


class GraphFilter(ItemToItem):
    """x D_i^-0.27 f(G) D_i^0.27, where G = M'M and M = D_u^-0.3 X D_i^-0.4.

    X marks the items of each user, and D_u and D_i hold its row and column sums. f flattens the largest
    eigenvalues of G and leaves the rest, much as `EASE` and the polynomial filters of ChebyCF do (Kim et al.,
    "Graph Spectral Filtering with Chebyshev Interpolation for Recommendation", 2025). So f(G) is a sparse
    matrix less one of low rank, which suits large catalogues. An empty history and an item with no event
    score 0. Memory is 8 bytes for each of `n_neighbours` and `n_factors` an item.

    Args:
        n_neighbours: The entries of G kept for each item.
        n_factors: How many eigenvalues are flattened.
        power: They are raised to this power, in units of the least of them. 0 levels them, and 1 leaves them.
        name, random_state, stacked: As in `Ranker`.
    """

    n_neighbours: PositiveInt = 500
    n_factors: PositiveInt = 128
    power: Annotated[float, Field(ge=0, le=1)] = 0.3

    slow_to_fit: ClassVar[bool] = True

    def _fit_weights(self, events: Events) -> Sparse:
        """The sparse part. The part of low rank is kept on the way."""
        histories = sample_histories(events, _MOST_EVENTS, self.random_state)
        seen, counts = histories.matrix(1), np.bincount(histories.items, minlength=events.n_items)
        users, items = inverse_power(histories.lengths, _USER_DAMPING), inverse_power(counts, _ITEM_DAMPING)
        before = inverse_power(counts, _BALANCE)
        n_factors = min(self.n_factors, int(np.count_nonzero(counts)) // 4 + 1)
        rng = np.random.default_rng(self.random_state)
        basis, strengths = top_directions(scaled(seen, users, items), n_factors, _N_PASSES, rng)
        basis *= (counts > 0)[:, None]
        excess = strengths - strengths[0] ** (1 - self.power) * strengths**self.power
        self.projection_ = basis * before[:, None] * excess
        self.item_factors_ = Quantised.of(basis / before[:, None]).for_scoring()
        return strongest_links(
            scaled(seen, users, items * before).T.tocsr(),
            scaled(seen, users, items / before),
            self.n_neighbours,
            events.by_popularity,
        )

    def _score(self, histories: Histories) -> Floats:
        low_rank = Quantised.of(histories.product(self.projection_))
        scores = super()._score(histories)
        scores -= low_rank.dot(Quantised(*self.item_factors_))
        return scores

    def _signals(self, histories: Histories, items: Codes) -> Signals:
        views = history_views(histories, self.events_) | {"links": histories.weights}
        return self._view_signals(histories, items, views)

    def cost(self, events: Events) -> Cost:
        n_events = min(len(events), _MOST_EVENTS)
        links = links_cost(n_events, events.n_items, self.n_neighbours)
        low_rank = directions_cost(n_events, events.n_items, self.n_factors, _N_PASSES)
        return Cost(links.seconds + low_rank.seconds, links.memory + low_rank.memory)

"""A history smoothed over the graph of users and items."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from base_models.core.arrays import Floats
from base_models.core.events import Events
from base_models.core.histories import Histories
from base_models.core.model import Cost
from base_models.core.products import Quantised, scaled
from base_models.core.ranker import Ranker
from base_models.core.subspace import directions_cost, top_directions
from base_models.rankers.samples import sample_histories
from base_models.rankers.weights import inverse_power

_MOST_EVENTS = 10_000_000
_N_PASSES = 5


class LowPassSVD(Ranker):
    """x D_i^-0.5 V V' D_i^0.5, where V holds the top right singular vectors of D_u^-0.5 X D_i^-0.5.

    X marks the items of each user, and D_u and D_i hold its row and column sums. This is the ideal low-pass
    filter of GF-CF (Shen et al., "How Powerful is Graph Convolution for Recommendation?", 2021). An empty
    history and an item with no event score 0. Memory is twice `n_factors` numbers an item.

    Args:
        n_factors: The singular vectors kept.
        name, random_state, stacked: As in `Ranker`.
    """

    n_factors: PositiveInt = 64

    slow_to_fit: ClassVar[bool] = True

    def _fit(self, events: Events) -> None:
        histories = sample_histories(events, _MOST_EVENTS, self.random_state)
        counts = np.bincount(histories.items, minlength=events.n_items)
        roots = inverse_power(counts, 0.5)
        graph = scaled(histories.matrix(1), inverse_power(histories.lengths, 0.5), roots)
        # With a vector for every item, the filter would only copy the history.
        n_factors = min(self.n_factors, int(np.count_nonzero(counts)) // 4 + 1)
        basis = top_directions(graph, n_factors, _N_PASSES, np.random.default_rng(self.random_state))[0]
        basis *= (counts > 0)[:, None]
        self.projection_ = basis * roots[:, None]
        self.item_factors_ = Quantised.of(basis / roots[:, None]).for_scoring()

    def _score(self, histories: Histories) -> Floats:
        interests = Quantised.of(histories.product(self.projection_))
        return interests.dot(Quantised(*self.item_factors_))

    def cost(self, events: Events) -> Cost:
        return directions_cost(min(len(events), _MOST_EVENTS), events.n_items, self.n_factors, _N_PASSES)

"""Rankers that learn which items come next."""

from typing import ClassVar

import numpy as np
import scipy
from pydantic import PositiveFloat, PositiveInt

from base_models.core.arrays import Codes, Floats
from base_models.core.events import Events
from base_models.core.grouping import offsets, ranges
from base_models.core.histories import Histories
from base_models.core.model import Cost
from base_models.core.products import scaled
from base_models.core.ranker import Signals
from base_models.core.sparse import Sparse
from base_models.rankers.item_to_item import ItemToItem, links_cost, strongest_links
from base_models.rankers.regression import regress, regression_cost
from base_models.rankers.samples import sample_histories
from base_models.rankers.weights import inverse_power, recency

_MOST_ENTRIES = 40_000_000


class NextItem(ItemToItem, kind="_NextItem"):
    """a W, where a marks a history's last `n_steps` items with the weights 0.5^(steps back / half_life)."""

    half_life: PositiveFloat = 1.0
    n_steps: PositiveInt = 6

    needs_order: ClassVar[bool] = True

    def _transitions(self, events: Events) -> tuple[Sparse, Sparse]:
        """A and Y, with a row for each event: the vector a before it, and a mark on its own item."""
        histories = sample_histories(events, _MOST_ENTRIES / self.n_steps, self.random_state)
        entries = np.arange(len(histories.items))
        lengths = np.minimum(entries - histories.starts[histories.owners], self.n_steps)
        steps = ranges(np.zeros_like(lengths), lengths)
        weights = np.exp2(-np.arange(self.n_steps) / self.half_life).astype(np.float32)[steps]
        before = (
            weights,
            histories.items[np.repeat(entries - 1, lengths) - steps],
            offsets(lengths).astype(np.int32),
        )
        own = np.ones(len(entries), np.float32), histories.items, np.arange(len(entries) + 1, dtype=np.int32)
        shape = len(entries), events.n_items
        return scipy.sparse.csr_array(before, shape=shape), scipy.sparse.csr_array(own, shape=shape)

    def _score(self, histories: Histories) -> Floats:
        last = histories.derived(
            ("last", self.n_steps), lambda: histories.subset(histories.steps_back < self.n_steps)
        )
        return last.product(self.weights_, recency(last, self.half_life))

    def _signals(self, histories: Histories, items: Codes) -> Signals:
        views = {
            f"step {steps + 1}": (histories.steps_back == steps).astype(np.float32) for steps in range(2)
        }
        views |= {"longer": recency(histories, 4 * self.half_life), "all": histories.weights}
        return self._view_signals(histories, items, views)

    def _n_entries(self, events: Events) -> int:
        """Those of A."""
        return min(self.n_steps * len(events), _MOST_ENTRIES)


class Follows(NextItem):
    """a D^-0.5 A'Y D^-0.3, keeping the highest of each row: how often an item follows the last few.

    Each event is a row of Y, which marks its item, and of A, which marks the items before it with the weights
    0.5^(steps between / half_life). a is that row for the event to come, and D holds the items' counts. It is
    the "sequential rules" of Ludewig and Jannach, "Evaluation of Session-based Recommendation Algorithms",
    2018, with popularity damped. An empty history and an item with no event score 0. Memory is 8 bytes for
    each of `n_neighbours` an item.

    Args:
        half_life: The steps back after which an item counts half.
        n_steps: How many of a history's last items are read.
        n_neighbours: The weights kept for each item.
        name, random_state, stacked: As in `Ranker`.
    """

    n_neighbours: PositiveInt = 300

    def _fit_weights(self, events: Events) -> Sparse:
        before, own = self._transitions(events)
        counts = np.bincount(own.indices, minlength=events.n_items)
        rows = np.ones(own.shape[0], np.float32)
        return strongest_links(
            scaled(before, rows, inverse_power(counts, 0.5)).T.tocsr(),
            scaled(own, rows, inverse_power(counts, 0.3)),
            self.n_neighbours,
            events.by_popularity,
        )

    def cost(self, events: Events) -> Cost:
        return links_cost(self._n_entries(events), events.n_items, self.n_neighbours)


class NextItemRidge(NextItem):
    """a (A'A + reg I)^-1 A'Y: the ridge regression of each event's item on the items before it.

    a, A and Y are those of `Follows`, and the idea that of Choi et al., "Session-aware Linear Item-Item
    Models for Session-based Recommendation", 2021. An empty history and an item with no event score 0. Memory
    is as in `EASE`, and 30 bytes for each event and step while fitting.

    Args:
        half_life, n_steps: As in `Follows`.
        reg: The L2 weight. None follows the data: `half_life` times (events per item / 2 + 20).
        max_items: No matrix is dense in more items than this.
        name, random_state, stacked: As in `Ranker`.
    """

    reg: PositiveFloat | None = None
    max_items: PositiveInt = 4096

    slow_to_fit: ClassVar[bool] = True

    def _fit_weights(self, events: Events) -> Sparse | Floats:
        before, own = self._transitions(events)
        reg = self.reg or self.half_life * (own.shape[0] / np.count_nonzero(events.item_counts) / 2 + 20)
        return regress(before, own, np.full(events.n_items, reg, np.float32), self.max_items)

    def cost(self, events: Events) -> Cost:
        n_entries = self._n_entries(events)
        return regression_cost(n_entries, n_entries * self.n_steps, events.n_items, self.max_items)

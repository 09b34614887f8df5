"""Rankers that learn which items come next."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from base_models.core.arrays import Codes, Floats
from base_models.core.events import Events
from base_models.core.grouping import offsets, ranges
from base_models.core.histories import Histories
from base_models.core.model import Cost
from base_models.core.products import product, scaled
from base_models.core.ranker import Signals
from base_models.rankers.item_to_item import ItemToItem, inverse_power, recency, strongest_links
from base_models.rankers.regression import regress
from base_models.rankers.samples import sample_histories

_MOST_ENTRIES = 40_000_000


class NextItem(ItemToItem, kind="_NextItem"):
    """a W, where a marks a history's last `n_steps` items with the weights 0.5^(steps back / half_life)."""

    half_life: PositiveFloat = 1.0
    n_steps: PositiveInt = 6

    needs_order: ClassVar[bool] = True

    def _transitions(self, events: Events) -> tuple[csr_array, csr_array]:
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
        return csr_array(before, shape=shape), csr_array(own, shape=shape)

    def _score(self, histories: Histories) -> Floats:
        last = histories.subset(histories.steps_back < self.n_steps)
        return product(last.matrix(recency(last, self.half_life)), self.weights_)

    def _signals(self, histories: Histories, items: Codes) -> Signals:
        last = histories.subset(histories.steps_back < 4 * self.n_steps)
        views = {f"step {steps + 1}": (last.steps_back == steps).astype(np.float32) for steps in range(2)}
        return self._view_signals(last, items, views | {"longer": recency(last, 4 * self.half_life)})

    def cost(self, events: Events) -> Cost:
        return Cost(2.0, 4e8)


class Follows(NextItem):
    """Counts.

    Args:
        half_life, n_steps: Steps.
        n_neighbours: The weights kept for each item.
        name, random_state: As in `Ranker`.
    """

    n_neighbours: PositiveInt = 300

    def _fit(self, events: Events) -> None:
        before, own = self._transitions(events)
        counts = np.bincount(own.indices, minlength=events.n_items)
        rows = np.ones(own.shape[0], np.float32)
        self.weights_ = strongest_links(
            scaled(before, rows, inverse_power(counts, 0.5)).T.tocsr(),
            scaled(own, rows, inverse_power(counts, 0.3)),
            self.n_neighbours,
            events.by_popularity,
        )


class NextItemRidge(NextItem):
    """Ridge.

    Args:
        half_life, n_steps: Steps.
        reg: The L2 weight. None follows the data.
        max_items: The most items in one regression.
        name, random_state: As in `Ranker`.
    """

    reg: PositiveFloat | None = None
    max_items: PositiveInt = 4096

    refits_on_update: ClassVar[bool] = False

    def _fit(self, events: Events) -> None:
        before, own = self._transitions(events)
        reg = self.reg or self.half_life * (own.shape[0] / np.count_nonzero(events.item_counts) / 2 + 20)
        self.weights_ = regress(before, own, np.full(events.n_items, reg, np.float32), self.max_items)

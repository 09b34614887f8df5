"""The items that most users liked, ever or lately."""

import numpy as np
from pydantic import PositiveFloat

from base_models.core.arrays import Codes, Floats, Longs, Mask
from base_models.core.events import Events
from base_models.core.grouping import NO_TIME
from base_models.core.histories import Histories
from base_models.core.ranker import Ranker, Signals

_SHORTEST_HALF_LIFE = 20  # In events.
_PRIOR_EVENTS = 5


class Popularity(Ranker):
    """An item's share of the hits, each weighted by 0.5^(age / half_life).

    An event's age is the share of all events that are newer, so no unit of time is assumed. Every history
    gets the same scores, and an item with no hit scores 0. Memory is a few numbers per item.

    Args:
        half_life: The age at which an event counts half, such as 0.01. With None, all count alike.
        name, random_state: As in `Ranker`.
    """

    half_life: PositiveFloat | None = None

    def _fit(self, events: Events) -> None:
        self.clock_ = np.sort(events.times[:: len(events) // 100_000 + 1])
        ages, hits = self._ages(events.times), events.likes(events.values)
        weights = hits.astype(np.float32)
        if self.half_life:
            weights *= np.exp2(-ages / max(self.half_life, _SHORTEST_HALF_LIFE / len(events)))
        totals = np.bincount(events.items, weights, events.n_items)
        self.shares_ = (totals / max(totals.sum(), 1e-9)).astype(np.float32)
        self.hit_rates_, self.ages_ = _item_means(events, hits), _item_means(events, ages)

    def _score(self, histories: Histories) -> Floats:
        return self.shares_

    def _signals(self, histories: Histories, items: Codes) -> Signals:
        floor = np.float32(0.01 / self.n_items_)
        usual = histories.means(np.log(self.shares_[histories.items] + floor))[:, None]
        signals = {"above usual": np.log(self.shares_[items] + floor) - usual}
        if self.half_life:
            return signals
        signals |= {"usual": usual, "hit rate": self.hit_rates_[items]}
        if self.clock_[-1] != NO_TIME:
            newest = histories.steps_back == 0
            idle = np.zeros((len(histories), 1), np.float32)
            idle[histories.owners[newest], 0] = self._ages(histories.times[newest])
            signals |= {"age": self.ages_[items], "idle": idle, "age less idle": self.ages_[items] - idle}
        return signals

    def _ages(self, times: Longs) -> Floats:
        n_older = np.searchsorted(self.clock_, times, side="right").astype(np.float32)
        return 1 - n_older / np.float32(len(self.clock_))


def _item_means(events: Events, values: Floats | Mask) -> Floats:
    """Shrunk towards the mean of all."""
    sums = np.bincount(events.items, values, events.n_items) + _PRIOR_EVENTS * values.mean()
    return np.asarray(sums / (events.item_counts + _PRIOR_EVENTS), np.float32)

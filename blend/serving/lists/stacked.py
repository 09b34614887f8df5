"""Lists from the rankers and their stacker."""

from dataclasses import dataclass

import numpy as np

from base_models.core import Codes, Floats, Histories
from blend.ensemble import ListEnsemble
from blend.serving.lists.eligible import Audience
from blend.serving.lists.search import Lists


@dataclass(frozen=True, eq=False)
class StackedLists:
    """The sibling of `Search`: all that a worker needs to make stacked lists of `items`."""

    ensemble: ListEnsemble
    items: Codes
    n: int
    keep_seen: bool

    def lists(self, audience: Audience) -> Lists:
        eligible = np.zeros(self.ensemble.events.n_items, bool)
        eligible[self.items] = True
        limits = eligible, audience.allowed, audience.denied
        top = self.ensemble.top(self.histories(audience), self.n, *limits, self.keep_seen)
        positions, places = np.nonzero(top.items)
        items, scores = top.items[positions, places], top.scores[positions, places]
        return Lists(positions, items, places + 1, scores.astype(np.float64), None)

    def histories(self, audience: Audience) -> Histories:
        events, added = self.ensemble.events, audience.added
        users = audience.users * (audience.users < events.n_users)
        return events.histories(users) if added is None else events.histories_with(users, added)

    def scores(self, histories: Histories, items: Codes) -> Floats:
        return self.ensemble.scores(histories, items)

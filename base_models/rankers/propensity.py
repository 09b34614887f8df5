"""How likely a user is to pick an item at all, whatever they would make of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from base_models.core.arrays import Codes, Floats
from base_models.core.grouping import count_codes, offsets
from base_models.core.products import Quantised, product, scaled
from base_models.core.ratings import Ratings
from base_models.core.sparse import Sparse
from base_models.core.subspace import top_directions
from base_models.rankers.weights import inverse_power

N_FACTORS = 96
N_PASSES = 3
FULL_FACTORS = 16
"""Factors weaker than this one count for less than half."""
DAMPING = 0.25
"""Rows and columns are divided by this power of their counts, or the busiest would take every factor."""
PRIOR_EVENTS = 10
"""Everyone is taken to have also picked this many items by popularity, which is all that a newcomer has."""
RECENT_SHARE = 0.05
FEWEST_RECENT = 1000
RECENT_WEIGHT = 0.8
"""The part of popularity that comes from the newest ratings, which say most about the next ones."""
CHANCE_WEIGHT = 1 / 0.6
"""For "likely": what a unit of log chance is worth, in standard deviations of the rating."""
MOST_RATINGS = 5_000_000
MOST_USERS = 200_000


@dataclass(frozen=True, eq=False)
class Propensity:
    """A smooth low-rank reconstruction of who rated what, by subspace iteration on a sample of users.

    It reads only the history, so it follows an update. Memory is linear in the items.
    """

    projection: Floats
    """A user's interests are the sum of these rows over the items that they rated."""
    items: Quantised
    prior: Floats

    @classmethod
    def of(cls, history: Ratings) -> Self:
        rng = np.random.default_rng(0)
        share = min(MOST_RATINGS / len(history), MOST_USERS / history.n_users)
        sample = rated_by(history, np.flatnonzero(rng.random(history.n_users) < share).astype(np.int32))
        item_weights = inverse_power(history.item_counts, DAMPING)
        damped = scaled(sample, inverse_power(np.diff(sample.indptr), DAMPING), item_weights)
        basis, strengths = top_directions(damped, N_FACTORS, N_PASSES, rng)
        # A small catalogue has no weak factors to compare with, and keeping all would just copy the history.
        half = strengths[-1 - min(FULL_FACTORS, len(strengths) // 6)] + 1e-3
        return cls(
            projection=np.ascontiguousarray(
                basis * item_weights[:, None] * (strengths / (strengths + half)), np.float32
            ),
            items=Quantised.of(basis / item_weights[:, None]),
            prior=PRIOR_EVENTS * _popularity(history),
        )

    def only(self, items: Codes) -> "Propensity":
        return Propensity(self.projection, self.items.take(items), self.prior[items])

    def chances(self, interests: Floats) -> Floats:
        """Users by items, up to a factor for each user."""
        chances = Quantised.of(interests).dot(self.items)
        np.maximum(chances, 0, out=chances)
        chances += self.prior
        return chances

    def log_chances(self, rated: Sparse) -> Floats:
        return np.log(self.chances(product(rated, self.projection)))


def _popularity(history: Ratings) -> Floats:
    """Each item's share of the picks, never zero. Without dates, every rating counts as recent."""
    times = np.sort(history.times[:: len(history) // 100_000 + 1])
    since = times[-max(int(RECENT_SHARE * len(times)), FEWEST_RECENT) :][0]
    recent = count_codes(history.items[history.times >= since], history.n_items)
    overall = np.maximum(history.item_counts, 0.5) / len(history)
    return np.asarray(RECENT_WEIGHT * recent / recent.sum() + (1 - RECENT_WEIGHT) * overall, np.float32)


def rated_by(history: Ratings, users: Codes) -> Sparse:
    """A row for each of `users`, with a one for each item that they rated."""
    starts, rows = offsets(history.user_counts[users]), history.rows_of(users)
    return scipy.sparse.csr_array(
        (np.ones(len(rows), np.float32), history.items[rows], starts), (len(users), history.n_items)
    )

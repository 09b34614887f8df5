"""Bounding the work of a fit on large data."""

import numpy as np

from base_models.core.events import Events
from base_models.core.histories import Histories

_LONGEST = 2000


def sample_histories(events: Events, most_events: float, seed: int) -> Histories:
    """The histories of all users, or of a random share that holds about `most_events`.

    Only the newest 2,000 events of each are kept, since the pairs in a history grow as its square.
    """
    drawn = np.random.default_rng(seed).random(events.n_users) * len(events) < most_events
    histories = events.histories(np.flatnonzero(drawn & (events.user_counts > 0)))
    return histories.subset(histories.steps_back < _LONGEST)

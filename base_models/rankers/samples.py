"""Bounding the work of a fit on large data."""

import numpy as np

from base_models.core.arrays import Mask
from base_models.core.events import Events
from base_models.core.histories import Histories

_LONGEST = 2000


def sample_users(events: Events, most_events: float, seed: int) -> Mask:
    """Marks every user with an event, or a random share of them that has about `most_events`."""
    drawn = np.random.default_rng(seed).random(events.n_users) * len(events) < most_events
    return drawn & (events.user_counts > 0)


def sample_histories(events: Events, most_events: float, seed: int) -> Histories:
    """The histories of `sample_users`, cut to their newest 2,000 events: their pairs grow as the square."""
    histories = events.histories(np.flatnonzero(sample_users(events, most_events, seed)))
    return histories.subset(histories.steps_back < _LONGEST)

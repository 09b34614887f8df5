"""Ways to weigh the entries of a history, and to damp counts."""

import numpy as np

from base_models.core.arrays import Floats, Longs
from base_models.core.events import Events
from base_models.core.histories import Histories


def inverse_power(counts: Longs, power: float) -> Floats:
    """counts^-power, taking a count of 0 as 1."""
    return (np.maximum(counts, 1) ** -float(power)).astype(np.float32)


def recency(histories: Histories, half_life: float) -> Floats:
    """0.5^(steps back / half_life) for each entry, but never so small that it slows arithmetic down."""
    return np.exp2(np.maximum(histories.steps_back / -half_life, -30)).astype(np.float32)


def history_views(histories: Histories, events: Events) -> dict[str, Floats]:
    """Weights for each entry that stress the rare, and the newest or best liked if `events` tell of them."""
    return histories.derived(events, lambda: _views(histories, events))


def _views(histories: Histories, events: Events) -> dict[str, Floats]:
    views = {"rare": inverse_power(events.item_counts[histories.items], 0.5)}
    if events.is_ordered:
        views |= {f"recent {steps}": recency(histories, steps) for steps in (1, 8)}
    if events.rating_range:
        rated = np.where(np.isnan(histories.values), np.float32(events.rating_range[1]), histories.values)
        views["liked"] = events.likes(histories.values).astype(np.float32)
        views["rated"] = rated - histories.means(rated)[histories.owners]
    return views

"""Folding new ratings and events into a trained blend."""

from dataclasses import replace

import numpy as np

from base_models import Events
from blend.ensemble import Artifact
from blend.ensemble.history import find_rows
from blend.tables import RatingTable


def fold_in(artifact: Artifact, table: RatingTable) -> tuple[Artifact, int]:
    """A copy that knows `table`, which `artifact` has read, and how many of its rows were new or changed."""
    ensemble, lists, unrated, n_fresh = artifact.ratings, artifact.lists, artifact.unrated, 0
    if ensemble and len(table.ratings):
        ensemble, n_fresh = ensemble.updated(table.ratings)
    if table.events and lists:
        n_fresh = max(n_fresh, n_events := _count_fresh(lists.events, table.events))
        lists = lists.updated(table.events) if n_events else lists
    elif table.events:
        n_fresh += _count_fresh(unrated, table.events) if unrated else len(table.events)
        unrated = unrated.merged(table.events) if unrated else table.events
    if not n_fresh:
        return artifact, 0
    updated = replace(
        artifact, ratings=ensemble, lists=lists, unrated=unrated, users=table.users, items=table.items
    )
    record = {"ratings": n_fresh, "time_span": table.summary["time_span"]}
    data = artifact.data | {
        "ratings": int(np.count_nonzero(~np.isnan(updated.history.values))),
        "events": len(lists.events) if lists else None,
        "users": int(np.count_nonzero(updated.history.user_counts)),
        "items": int(np.count_nonzero(updated.history.item_counts)),
        "updates": [*artifact.data.get("updates", []), record],
    }
    return replace(updated, data=data), n_fresh


def _count_fresh(known: Events, new: Events) -> int:
    rows = find_rows(known, new.pairs)
    other_rating = ~np.isnan(new.values) & (new.values != known.values[rows])
    more = (new.times > known.times[rows]) | (new.counts > known.counts[rows])
    return int(np.count_nonzero((rows < 0) | more | other_rating))

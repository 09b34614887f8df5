"""Folding new ratings, events and attributes into a trained blend."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from base_models import Events
from base_models.core import BlendError, Pairs
from base_models.core.events import padded
from blend.ensemble import Artifact
from blend.ensemble.history import find_rows
from blend.serving.lists.eligible import encode_checked
from blend.tables import RatingTable, Source, read_attributes, read_ids
from blend.tables.id_lists import Ids


def fold_in(
    artifact: Artifact,
    table: RatingTable,
    user_features: Source | None = None,
    item_features: Source | None = None,
) -> tuple[Artifact, int]:
    """A copy that knows `table`, which `artifact` has read, and how many rows were new or changed.

    Rows of attributes count too.
    """
    grown, n_described = replace(artifact, users=table.users, items=table.items), 0
    attributes: dict[str, Any] = {}
    for side, source in ("user", user_features), ("item", item_features):
        if source is not None:
            grown, matrix, n_changed = _with_attributes(grown, side, source)
            attributes |= {f"{side}_features": matrix} if n_changed else {}
            n_described += n_changed
    ratings, events = table.ratings, table.events
    if attributes:
        attributes |= {"n_users": len(grown.users), "n_items": len(grown.items)}
        ratings = replace(ratings, **attributes)
        if artifact.lists:
            events = replace(events or Events.build(Pairs.of([], []), [], 1, 1), **attributes)

    ensemble, lists, unrated, n_fresh = artifact.ratings, artifact.lists, artifact.unrated, 0
    if ensemble and (len(ratings) or attributes):
        ensemble, n_fresh = ensemble.updated(ratings)
    if events is not None and lists:
        n_fresh = max(n_fresh, n_events := _count_fresh(lists.events, events))
        lists = lists.updated(events) if n_events or attributes else lists
    elif events:
        n_fresh += _count_fresh(unrated, events) if unrated else len(events)
        unrated = unrated.merged(events) if unrated else events
    if not n_fresh + n_described:
        return artifact, 0
    record = {"ratings": n_fresh, "time_span": table.summary["time_span"]}
    data = artifact.data | {"updates": [*artifact.data.get("updates", []), record]}
    return recounted(
        replace(grown, ratings=ensemble, lists=lists, unrated=unrated, data=data)
    ), n_fresh + n_described


def with_retired(artifact: Artifact, items: Ids) -> Artifact:
    """A copy that lists every item but these. Ids that it does not know yet are kept too."""
    ids = read_ids(items, "item", artifact.columns)
    encode_checked(ids, "item", artifact.items)
    retired = sorted(ids) or None
    return artifact if retired == artifact.retired else replace(artifact, retired=retired)


def recounted(artifact: Artifact) -> Artifact:
    """With the summary of its data brought up to date."""
    history = artifact.history
    counts = {
        "ratings": int(np.count_nonzero(~np.isnan(history.values))),
        "events": len(history) if artifact.lists else None,
        "users": int(np.count_nonzero(history.user_counts)),
        "items": int(np.count_nonzero(history.item_counts)),
    }
    return replace(artifact, data=artifact.data | counts)


def _with_attributes(artifact: Artifact, side: str, source: Source) -> tuple[Artifact, Any, int]:
    """The artifact with the table's ids and titles, the side's whole matrix, and how many rows changed."""
    if not (rules := (artifact.attribute_rules or {}).get(side)):
        raise BlendError(
            f"This blend has no record of how to read {side} attributes. Train it with --{side}-features."
        )
    attributes = read_attributes(source, artifact.columns.encoding, rules)
    ids = getattr(artifact, f"{side}s").extended(attributes.ids)
    known = padded(getattr(artifact.history, f"{side}_features"), len(ids))
    others = np.ones(len(ids), np.float32)
    others[ids.encode(attributes.ids)] = 0
    matrix = (
        scipy.sparse.diags_array(others, format="csr") @ known + attributes.matrix(ids)
    ).sorted_indices()
    changed = np.diff((matrix != known).indptr) > 0
    changed[len(getattr(artifact, f"{side}s")) :] = True
    changes = {f"{side}s": ids}
    if side == "item" and (titles := attributes.titles(ids, artifact.item_titles)) and artifact.item_titles:
        changed[
            np.flatnonzero([new != old for new, old in zip(titles, artifact.item_titles, strict=False)])
        ] = True
        changes["item_titles"] = titles
    return replace(artifact, **changes), matrix, int(changed.sum())


def _count_fresh(known: Events, new: Events) -> int:
    rows = find_rows(known, new.pairs)
    other_rating = ~np.isnan(new.values) & (new.values != known.values[rows])
    more = (new.times > known.times[rows]) | (new.counts > known.counts[rows])
    return int(np.count_nonzero((rows < 0) | more | other_rating))

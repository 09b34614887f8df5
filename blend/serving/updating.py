"""Folding new ratings into a fitted blend."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from blend.ensemble.artifact import Artifact
from blend.tables import RatingTable, check_ids


def fold_in(artifact: Artifact, table: RatingTable, named: bool) -> tuple[Artifact, int]:
    """A copy that knows `table`, which extends `artifact`'s vocabularies, and how many ratings were fresh."""
    new, history = table.ratings, artifact.ensemble.history
    if not len(new):
        return artifact, 0
    sample = new.pairs.take(slice(None, None, len(new) // 20_000 + 1))
    check_ids(
        table.users.decode(sample.users),
        table.items.decode(sample.items),
        artifact.users,
        artifact.items,
        named,
    )
    new = replace(
        new,
        user_features=_padded(history.user_features, new.n_users),
        item_features=_padded(history.item_features, new.n_items),
    )
    ensemble, n_fresh = artifact.ensemble.updated(new)
    if not n_fresh:
        return artifact, 0
    data = artifact.data | {
        "ratings": len(ensemble.history),
        "users": int(np.count_nonzero(ensemble.history.user_counts)),
        "items": int(np.count_nonzero(ensemble.history.item_counts)),
        "updates": [
            *artifact.data.get("updates", []),
            {"ratings": n_fresh, "time_span": table.summary["time_span"]},
        ],
    }
    return replace(artifact, ensemble=ensemble, users=table.users, items=table.items, data=data), n_fresh


def _padded(features: csr_array | None, n_rows: int) -> csr_array | None:
    if features is not None:
        features = features.copy()
        features.resize(n_rows, features.shape[1])
    return features

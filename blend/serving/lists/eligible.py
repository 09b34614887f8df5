"""Which users and items a caller means."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from base_models import UNKNOWN
from base_models.core.arrays import Codes
from base_models.core.errors import BlendError
from blend.ensemble.artifact import Artifact
from blend.tables import Source, Vocabulary, read_ids
from blend.tables.mismatch import check_spelling
from blend.tables.names import Role

Ids = Source | Iterable[Any]

USUAL_SUPPORT = 5
FEWEST_KEPT = 100


def chosen_users(artifact: Artifact, users: Ids | None) -> tuple[pl.Series, Codes]:
    """The ids, in the type that training had where they fit it, and their codes."""
    if users is None:
        codes = np.flatnonzero(artifact.ensemble.history.user_counts).astype(np.int32)
        return artifact.users.decode(codes), codes
    ids, codes = _read(users, "user", artifact.users)
    everyone = artifact.users if codes.all() else artifact.users.extended(ids)
    return everyone.decode(everyone.encode(ids)), codes


def eligible_items(
    artifact: Artifact, allow: Ids | None = None, deny: Ids | None = None, min_support: int | None = None
) -> Codes:
    """The codes of the items that may be listed, in rising order.

    The support is by default 5, or less where that would leave under half of the items, or under 100.
    """
    if min_support is not None and not min_support >= 0:
        raise BlendError(f"The minimum support is {min_support}. Give a number of ratings from 0.")
    items = np.arange(1, len(artifact.items), dtype=np.int32)
    if allow is not None:
        ids, codes = _read(allow, "item", artifact.items)
        if len(codes) and not codes.any():
            raise BlendError(
                f"The blend knows none of the allowed items, such as {ids[0]!r}. "
                f"Its own are like {artifact.items.texts[-1]!r}."
            )
        items = np.intersect1d(items, codes)
    if deny is not None:
        items = np.setdiff1d(items, _read(deny, "item", artifact.items)[1])
    counts = artifact.ensemble.history.item_counts[items]
    if min_support is None:
        kept = np.sort(counts)[-max(FEWEST_KEPT, (len(counts) + 1) // 2) :]
        min_support = max(int(kept.min(initial=USUAL_SUPPORT)), 1)
    return items[counts >= min_support]


def _read(source: Ids, role: Role, known: Vocabulary) -> tuple[pl.Series, Codes]:
    """The ids and their codes. Mangled ids are refused: they would slip through a deny list."""
    ids = read_ids(source, role)
    codes = known.encode(ids)
    check_spelling(role, ids.filter(pl.Series(codes == UNKNOWN)), known, fewest=1)
    return ids, codes

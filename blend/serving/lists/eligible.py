"""Which users a caller means, and which items each of them may be shown."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from base_models.core import UNKNOWN, BlendError, Codes, Longs
from blend.ensemble import Artifact
from blend.tables import Vocabulary, read_ids
from blend.tables.id_lists import Ids, read_items
from blend.tables.mismatch import check_spelling
from blend.tables.names import Role

USUAL_SUPPORT = 5
FEWEST_KEPT = 100


class Audience(NamedTuple):
    """Users' codes, and for each of them any items that alone are `allowed`, or that are `denied`."""

    users: Codes
    allowed: csr_array | None = None
    denied: csr_array | None = None

    def take(self, rows: slice | Longs) -> "Audience":
        return Audience._make(None if part is None else part[rows] for part in self)


def read_request(
    artifact: Artifact,
    users: Ids | None,
    allow: Ids | None,
    deny: Ids | None,
    min_support: int | None,
    rank: str,
    say: Callable[[str], None],
) -> tuple[pl.Series, Audience, Codes]:
    """The users' ids, in training's type where they fit it, their own limits, and the items to list."""
    known = artifact.items
    allow_users, allowed = read_items(allow, artifact.columns, known) if allow is not None else (None, None)
    deny_users, denied = read_items(deny, artifact.columns, known) if deny is not None else (None, None)
    if (users := allow_users if users is None else users) is None:
        ids = artifact.users.decode(np.flatnonzero(support(artifact, "user")))
    else:
        given = read_ids(users, "user", artifact.columns)
        everyone = (
            artifact.users.extended(given) if not artifact.users.encode(given).all() else artifact.users
        )
        ids = everyone.decode(everyone.encode(given))

    def by_user(owners: pl.Series | None, codes: Codes) -> csr_array | None:
        if owners is None:
            return None
        _encode(owners, "user", artifact.users)
        asked = Vocabulary(ids)
        cells = np.ones(len(codes), bool), (asked.encode(owners), codes)
        return csr_array(cells, shape=(len(asked), len(known)))[asked.encode(ids)]

    items, audience = np.arange(1, len(known), dtype=np.int32), Audience(_encode(ids, "user", artifact.users))
    if allowed is not None:
        codes = _encode(allowed, "item", known)
        if len(codes) and not codes.any():
            raise BlendError(
                f"The blend knows none of the allowed items, such as {allowed[0]!r}. "
                f"Its own are like {known.texts[-1]!r}."
            )
        items, audience = np.intersect1d(items, codes), audience._replace(allowed=by_user(allow_users, codes))
        min_support = min_support or 0
        n_unknown, n_rare = (
            allowed.filter(codes == UNKNOWN).n_unique(),
            (support(artifact, "item")[items] < min_support).sum(),
        )
        if n_unknown or n_rare:
            say(f"Of the allowed items, {n_unknown:,} are unknown and {n_rare:,} are below --min-support.")
    if denied is not None:
        codes = _encode(denied, "item", known)
        audience = audience._replace(denied=by_user(deny_users, codes))
        items = np.setdiff1d(items, codes) if deny_users is None else items
    return ids, audience, supported(artifact, items, rank, min_support)


def support(artifact: Artifact, side: Literal["user", "item"]) -> Longs:
    """For every code, the number of its pairs that lists are made from."""
    counts = getattr(artifact.history, f"{side}_counts")
    return np.pad(counts, (0, len(getattr(artifact, f"{side}s")) - len(counts)))


def is_stacked(artifact: Artifact, rank: str) -> bool:
    return artifact.lists is not None and rank != "rating"


def supported(artifact: Artifact, items: Codes, rank: str, min_support: int | None = None) -> Codes:
    """The `items` with enough support. Stacked lists need none, since their stacker has learned its worth.

    Otherwise the default is 5, or less if that would leave under half of the items, or under 100.
    """
    counts = support(artifact, "item")
    if min_support is None and is_stacked(artifact, rank):
        return items
    if min_support is None:
        kept = np.sort(counts[items])[-max(FEWEST_KEPT, (len(items) + 1) // 2) :]
        min_support = max(int(kept.min(initial=USUAL_SUPPORT)), 1)
    if not min_support >= 0:
        raise BlendError(f"The minimum support is {min_support}. Give a number of ratings from 0.")
    return items[counts[items] >= min_support]


def _encode(ids: pl.Series, role: Role, known: Vocabulary) -> Codes:
    """Mangled ids are refused: they would slip through a deny list."""
    codes = known.encode(ids)
    check_spelling(role, ids.filter(codes == UNKNOWN), known, fewest=1)
    return codes

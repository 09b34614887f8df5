"""Which users a caller means, and which items each of them may be shown."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
import scipy

from base_models.core import UNKNOWN, BlendError, Codes, Histories, Longs, Sparse
from blend.ensemble import Artifact, Ensemble
from blend.serving.lists.histories import histories_in
from blend.tables import RatingTable, Vocabulary, read_ids
from blend.tables.id_lists import Ids, read_items
from blend.tables.mismatch import check_spelling
from blend.tables.names import Role

USUAL_SUPPORT = 5
FEWEST_KEPT = 100


class Audience(NamedTuple):
    """Users' codes, and for each any items alone `allowed`, items `denied`, and events `added`."""

    users: Codes
    allowed: Sparse | None = None
    denied: Sparse | None = None
    added: Histories | None = None

    def take(self, rows: Longs) -> "Audience":
        allowed, denied = (None if part is None else part[rows] for part in (self.allowed, self.denied))
        return Audience(
            self.users[rows], allowed, denied, None if self.added is None else self.added.take(rows)
        )

    def members_of(self, ensemble: Ensemble) -> tuple[Ensemble, Codes]:
        """An ensemble that knows the added events too, and the users' codes in it."""
        return (ensemble, self.users) if self.added is None else ensemble.for_visitors(self.users, self.added)


class Limits(NamedTuple):
    """As in `Blend.recommend`."""

    allow: Ids | None = None
    deny: Ids | None = None
    min_support: int | None = None


class PerUser(NamedTuple):
    """The rows of an allow or deny table that names users."""

    users: pl.Series
    items: Codes


def read_request(
    artifact: Artifact,
    users: Ids | None,
    history: RatingTable | None,
    limits: Limits,
    rank: str,
    say: Callable[[str], None],
) -> tuple[pl.Series, Audience, Codes]:
    """The users' ids, in training's type where they fit it, what holds for each, and the items to list."""
    allowed, denied, items = limited(artifact, limits, rank, say)
    if users is None and history is not None:
        present = [
            np.flatnonzero(rows.user_counts) for rows in (history.ratings, history.events) if rows is not None
        ]
        ids = history.users.decode(np.unique(np.concatenate(present)))
    elif (users := allowed.users if users is None and allowed else users) is None:
        ids = artifact.users.decode(np.flatnonzero(support(artifact, "user")))
    else:
        given = read_ids(users, "user", artifact.columns)
        everyone = artifact.users if artifact.users.encode(given).all() else artifact.users.extended(given)
        ids = everyone.decode(everyone.encode(given))

    def by_user(rows: PerUser | None) -> Sparse | None:
        if rows is None:
            return None
        encode_checked(rows.users, "user", artifact.users)
        asked = Vocabulary(ids)
        cells = np.ones(len(rows.items), bool), (asked.encode(rows.users), rows.items)
        return scipy.sparse.csr_array(cells, shape=(len(asked), len(artifact.items)))[asked.encode(ids)]

    added = None if history is None else histories_in(history, ids, artifact, say)
    codes = encode_checked(ids, "user", artifact.users)
    return ids, Audience(codes, by_user(allowed), by_user(denied), added), items


def limited(
    artifact: Artifact, limits: Limits, rank: str, say: Callable[[str], None]
) -> tuple[PerUser | None, PerUser | None, Codes]:
    """What is allowed and what is denied to single users, and the items that anyone may get."""
    known, items, min_support = artifact.items, artifact.listable, limits.min_support
    allowed = denied = None
    if limits.allow is not None:
        owners, ids = read_items(limits.allow, artifact.columns, known)
        codes = encode_checked(ids, "item", known)
        if len(codes) and not codes.any():
            raise BlendError(
                f"The blend knows none of the allowed items, such as {ids[0]!r}. "
                f"Its own are like {known.texts[-1]!r}."
            )
        items, min_support = np.intersect1d(items, codes), min_support or 0
        allowed = None if owners is None else PerUser(owners, codes)
        n_unknown = ids.filter(codes == UNKNOWN).n_unique()
        n_rare = np.count_nonzero(support(artifact, "item")[items] < min_support)
        if n_unknown or n_rare:
            say(f"Of the allowed items, {n_unknown:,} are unknown and {n_rare:,} are below --min-support.")
    if limits.deny is not None:
        owners, ids = read_items(limits.deny, artifact.columns, known)
        codes = encode_checked(ids, "item", known)
        items, denied = (
            (np.setdiff1d(items, codes), None) if owners is None else (items, PerUser(owners, codes))
        )
    return allowed, denied, supported(artifact, items, rank, min_support)


def require_length(n: object) -> None:
    if not isinstance(n, int | np.integer) or n < 1:
        raise BlendError(f"The length of a list is {n!r}. Give a whole number from 1.")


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
    if min_support is None and is_stacked(artifact, rank):
        return items
    counts = support(artifact, "item")
    if min_support is None:
        kept = np.sort(counts[items])[-max(FEWEST_KEPT, (len(items) + 1) // 2) :]
        min_support = max(int(kept.min(initial=USUAL_SUPPORT)), 1)
    if not min_support >= 0:
        raise BlendError(f"The minimum support is {min_support}. Give a number of ratings from 0.")
    return items[counts[items] >= min_support]


def encode_checked(ids: pl.Series, role: Role, known: Vocabulary) -> Codes:
    """Mangled ids are refused: they would slip through a deny list."""
    codes = known.encode(ids)
    check_spelling(role, ids.filter(codes == UNKNOWN), known, fewest=1)
    return codes

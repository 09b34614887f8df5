"""Telling ids that were mangled or swapped from ids that are simply new."""

import numpy as np
import polars as pl

from base_models.core import UNKNOWN, BlendError
from blend.tables.ids import canonical_ids, loosened
from blend.tables.vocabulary import Vocabulary

_SAMPLE_ROWS = 20_000
_FEWEST_ROWS = 10
_FEWEST_RESPELT = 3
_FEWEST_OVERLAPPING = 30


def check_ids(
    user_ids: pl.Series, item_ids: pl.Series, users: Vocabulary, items: Vocabulary, named: bool = False
) -> None:
    """Raise if the ids would be known in another spelling or, unless the columns were `named`, swapped."""
    if len(user_ids) < _FEWEST_ROWS:
        return
    if len(user_ids) > _SAMPLE_ROWS:
        rows = np.random.default_rng(0).integers(len(user_ids), size=_SAMPLE_ROWS)
        user_ids, item_ids = user_ids.gather(rows), item_ids.gather(rows)
    new_users, new_items = users.encode(user_ids) == UNKNOWN, items.encode(item_ids) == UNKNOWN
    for role, ids, new, known in ("user", user_ids, new_users, users), ("item", item_ids, new_items, items):
        if np.count_nonzero(new) >= _FEWEST_RESPELT:
            check_spelling(role, ids.filter(pl.Series(new)), known)
    n_new = np.count_nonzero(new_users | new_items)
    if named or n_new < _FEWEST_ROWS:
        return
    lost_users, lost_items = items.encode(user_ids) == UNKNOWN, users.encode(item_ids) == UNKNOWN
    n_lost = np.count_nonzero(lost_users | lost_items)
    # Where users and items look nothing alike, each column being known only as the other is proof.
    crossed = min((new_users & ~lost_users).mean(), (new_items & ~lost_items).mean()) > 0.5
    if crossed or (
        n_lost <= n_new / 10
        and (_spread_like(user_ids, item_ids, users, items) or _spread_like(item_ids, user_ids, items, users))
    ):
        raise BlendError(
            f"The user and item columns look swapped: {n_new / len(user_ids):.0%} of the rows "
            f"have an unknown id, against {n_lost / len(user_ids):.0%} the other way round. "
            f"Here users are like {_examples(user_ids.filter(pl.Series(new_users)), user_ids)} "
            f"and items like {_examples(item_ids.filter(pl.Series(new_items)), item_ids)}; "
            f"in training, users end with {_examples(users.texts.tail(3))} and items with "
            f"{_examples(items.texts.tail(3))}. Name the columns with --user and --item."
        )


def check_spelling(role: str, unknown: pl.Series, known: Vocabulary, fewest: int = _FEWEST_RESPELT) -> None:
    """Raise if a tenth of the `unknown` ids, and at least `fewest`, are known in another spelling."""
    if unknown.is_empty() or len(known.loose) < 0.99 * len(
        known
    ):  # Here 7 and 07, or a and A, are different ids.
        return
    bare = loosened(unknown := _distinct(unknown))
    respelt = pl.Series(known.loose.encode(bare) != UNKNOWN)
    if respelt.sum() >= max(fewest, len(unknown) / 10):
        trained = known.texts.filter(loosened(known.texts).is_in(bare.filter(respelt).head(3).to_list()))
        raise BlendError(
            f"The {role} ids differ from those in training only by leading zeros, case or separators: "
            f"here {_examples(unknown.filter(respelt))}, in training {_examples(trained)}. "
            "Keep ids as text when loading and saving both tables."
        )


def _spread_like(ids: pl.Series, beside: pl.Series, own: Vocabulary, other: Vocabulary) -> bool:
    """Whether a column is a draw from all of the other side's ids, when the two ranges of numbers overlap.

    Newcomers are numbered on from the last known id, or fill a batch by themselves. The other side's
    ids come mixed with known ones, and reach far along its own range.
    """
    ids = _distinct(ids)
    if min(len(ids), beside.n_unique()) < _FEWEST_OVERLAPPING:
        return False
    unknown = other.encode(ids.filter(pl.Series(own.encode(ids) == UNKNOWN)))
    only_other = np.flatnonzero(own.encode(other.texts) == UNKNOWN) + 1
    if len(unknown) < _FEWEST_RESPELT or not len(only_other):
        return False
    mixed = len(unknown) / len(ids) <= len(only_other) / (len(other) - 1) + 0.15
    return bool(mixed and unknown.max() >= np.quantile(only_other, 1 / 3))


def _distinct(ids: pl.Series) -> pl.Series:
    return canonical_ids(ids.unique(maintain_order=True)).drop_nulls()


def _examples(*columns: pl.Series) -> str:
    return ", ".join(map(repr, _distinct(pl.concat(columns)).head(3).to_list()))

"""Lists of ids: of users, of items, or of each user's items."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias

import polars as pl

from base_models.core import BlendError
from blend.tables.columns import Columns
from blend.tables.frames import to_series
from blend.tables.header import Expected
from blend.tables.ids import canonical_ids
from blend.tables.names import Role, candidates, plain
from blend.tables.plain import read_whole
from blend.tables.sources import Source
from blend.tables.vocabulary import Vocabulary

Ids: TypeAlias = Source | Iterable[Any]


def read_ids(source: Ids, role: Role | None = None, columns: Columns | None = None) -> pl.Series:
    """The distinct ids of a file or a sequence, in order, as text.

    Of several columns, the one that `columns` or its name gives the `role` is taken, or else the first.
    """
    frame = _read(source, columns := columns or Columns())
    ids = frame[(role and _find(frame, role, columns)) or frame.columns[0]]
    return canonical_ids(ids).drop_nulls().unique(maintain_order=True).alias("id")


def read_items(source: Ids, columns: Columns, known: Vocabulary) -> tuple[pl.Series | None, pl.Series]:
    """The users, if the list has a column of them, and the items, as text."""
    frame = _read(source, columns)
    user, item = _find(frame, "user", columns), _find(frame, "item", columns)
    if not item and frame.width > 1 and (user or known.encode(frame.to_series(1)).astype(bool).mean() > 0.5):
        raise BlendError("Cannot tell which column of the list has the items. Head them `user` and `item`.")
    items = canonical_ids(frame[item or frame.columns[0]])
    if not (user and item):
        return None, items.drop_nulls()
    users = canonical_ids(frame[user]).filter(items.is_not_null())
    if users.has_nulls():
        raise BlendError(
            f"The list has items with an empty {user!r}. Give each its user, or drop the column."
        )
    return users, items.drop_nulls()


def _read(source: Any, columns: Columns) -> pl.DataFrame:
    if isinstance(source, str | os.PathLike | pl.LazyFrame) or len(getattr(source, "shape", "1")) == 2:
        names = frozenset(
            plain(name) for name in (columns.user, columns.item) if name and not name.isdecimal()
        )
        return read_whole(source, Expected(names, one_column=True, usual_encoding=columns.encoding))[0]
    if not isinstance(source, Iterable):
        raise BlendError(f"Expected a list of ids or the path of one, but got {source!r}.")
    return to_series(source).alias("id").to_frame()


def _find(frame: pl.DataFrame, role: Role, columns: Columns) -> str | None:
    remembered = [name for name in frame.columns if plain(name) == plain(getattr(columns, role) or "")]
    # In a catalogue, an author describes the item.
    usual = [name for name in candidates(role, frame.columns) if not plain(name).startswith("author")]
    return next(iter(remembered or usual), None)

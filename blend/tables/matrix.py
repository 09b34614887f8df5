"""A matrix with a row for each user and a column for each item, as a table of ratings."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from base_models.core import BlendError, Doubles
from blend.tables.chunk import Chunk
from blend.tables.frames import to_series
from blend.tables.names import ROLES, candidates, role_of
from blend.tables.numbers import is_blank, lenient_numbers


def unpivoted(first: Chunk, chunks: Iterable[Chunk]) -> Iterator[Chunk] | None:
    """The chunks with a row for each cell, or None unless the `first` holds numbers on one scale."""
    labels, *others = first.frame.head(1000).get_columns()
    role = (role_of(labels.name) or ("",))[0]
    if len(others) < (3 if role else 4) or any(candidates(r, first.frame.columns[1:9], 2) for r in ROLES):
        return None
    columns = [np.abs(_numbers(cells)) for cells in others[:200] if not is_blank(cells).all()]
    # A cell that is no number makes its column's maximum NaN, which fails the comparison.
    if not columns or not max(map(np.median, columns)) <= 2 * np.median(list(map(np.max, columns))):
        return None
    numbers = _numbers(labels)
    fractions = (numbers % 1 > 0).any()
    has_ids = labels.is_unique().all() and not fractions and bool(role or len(labels) >= 5)
    if not has_ids and (role or not (fractions or np.isin(np.abs(numbers), np.concatenate(columns)).all())):
        return None
    return _rows(first, chunks, has_ids, role == "item")


def _numbers(cells: pl.Series) -> Doubles:
    return lenient_numbers(cells.filter(~is_blank(cells))).to_numpy().astype(np.float64)


def _rows(first: Chunk, chunks: Iterable[Chunk], has_ids: bool, transposed: bool) -> Iterator[Chunk]:
    names = first.frame.columns[has_ids:]
    items = pl.Series(range(len(names)) if all(re.fullmatch(r"column_\d+", n) for n in names) else names)
    for chunk in chunks:
        if not has_ids and chunk.origin != first.origin:
            raise BlendError(f"{chunk.origin} is one of several matrices with no user ids. Give one path.")
        lines, columns = np.asarray(chunk.numbers), chunk.frame.get_columns()
        index = lines - first.numbers[0] if chunk.index is None else chunk.index
        users = columns.pop(0) if has_ids else to_series(index)
        dtype = pl.Float64 if all(cells.dtype.is_numeric() for cells in columns) else pl.String
        cells = pl.concat(cells.cast(dtype) for cells in columns)
        given = ~is_blank(cells)
        column, row = np.divmod(given.arg_true().to_numpy(), len(chunk))
        ids = [users.gather(row), items.gather(column)][:: -1 if transposed else 1]
        frame = pl.DataFrame({"user": ids[0], "item": ids[1], "rating": cells.filter(given)})
        yield replace(chunk, frame=frame, numbers=lines[row], headed=True, format=f"{chunk.format} matrix")

"""A matrix with a row for each user and a column for each item, as a table of ratings."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from base_models.core.errors import BlendError
from blend.tables.chunk import Chunk
from blend.tables.frames import to_series
from blend.tables.names import role_of
from blend.tables.numbers import is_blank, lenient_numbers


def unpivoted(first: Chunk, chunks: Iterable[Chunk]) -> Iterator[Chunk] | None:
    """The chunks with a row for each cell, or None unless the `first` holds numbers on one scale."""
    labels, *others = first.frame.head(1000).get_columns()
    role, _ = role_of(labels.name) or (None, 0)
    has_roles = any((role_of(cells.name) or (None, 9))[1] < 3 for cells in others[:10])
    if len(others) < (3 if role else 4) or len(first) < 2 or has_roles:
        return None
    columns = [_numbers(cells) for cells in others[:200]]
    sizes = [cells.abs().to_numpy() for cells in columns if cells is not None and len(cells)]
    if any(cells is None for cells in columns) or not sizes:
        return None
    if max(map(np.median, sizes)) > 2 * np.median([size.max() for size in sizes]):
        return None
    numbers = _numbers(labels)
    seen = pl.concat(cells for cells in columns if cells is not None)
    rated = numbers is not None and not role and (numbers.is_in(seen.implode()) | (numbers % 1 != 0)).all()
    has_ids = labels.is_unique().all() and (not rated or len(labels) >= 5) and not _has_fractions(numbers)
    return _rows(first, chunks, has_ids, role == "item") if has_ids or rated else None


def _numbers(cells: pl.Series) -> pl.Series | None:
    numbers = lenient_numbers(cells.filter(~is_blank(cells))).cast(pl.Float64)
    return None if numbers.has_nulls() else numbers


def _has_fractions(numbers: pl.Series | None) -> bool:
    return numbers is not None and (numbers % 1 != 0).any()


def _rows(first: Chunk, chunks: Iterable[Chunk], has_ids: bool, transposed: bool) -> Iterator[Chunk]:
    names = first.frame.columns[has_ids:]
    items = pl.Series(range(len(names)) if all(re.fullmatch(r"column_\d+", n) for n in names) else names)
    for chunk in chunks:
        if not has_ids and chunk.origin != first.origin:
            raise BlendError(f"{chunk.origin} is one of several matrices with no user ids. Give one path.")
        lines, columns = np.asarray(chunk.numbers), chunk.frame.get_columns()
        users = (
            columns.pop(0)
            if has_ids
            else to_series(chunk.index if chunk.index is not None else lines - first.numbers[0])
        )
        dtype = pl.Float64 if all(cells.dtype.is_numeric() for cells in columns) else pl.String
        cells = pl.concat(cells.cast(dtype) for cells in columns)
        given = ~is_blank(cells)
        column, row = np.divmod(given.arg_true().to_numpy(), len(chunk))
        ids = [users.gather(row), items.gather(column)][:: -1 if transposed else 1]
        frame = pl.DataFrame({"user": ids[0], "item": ids[1], "rating": cells.filter(given)})
        yield replace(chunk, frame=frame, numbers=lines[row], headed=True, format=f"{chunk.format} matrix")

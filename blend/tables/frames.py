"""Tables that are already in memory, as polars frames."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import scipy

from base_models.core import BlendError
from blend.tables.chunk import Chunk
from blend.tables.names import distinct_names


def chunk_in_memory(source: Any) -> Chunk:
    frame, kind = _to_frame(source)
    if not frame.width:
        raise BlendError(f"The {kind} has no columns.")
    headed = not all(re.fullmatch(r"(column_)?\d+", name) for name in frame.columns)
    index = source.index if hasattr(source, "iloc") else None
    return Chunk(frame, f"the {kind}", kind, range(frame.height), headed=headed, index=index)


def to_series(values: Any, name: str = "") -> pl.Series:
    """One column from a polars, pandas or Arrow column, an array or a sequence, changing no value."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "iloc"):
        if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
            return to_series(values.to_numpy(), name)
        if getattr(values.dtype, "storage", None) == "pyarrow":
            return to_series(values.array.__arrow_array__(), name)
        values = values.to_numpy(dtype=object, na_value=None)
    if isinstance(values, np.ndarray):
        if values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] not in ("D", "ms", "us", "ns"):
            values = values.astype("datetime64[ms]")
        if values.dtype.kind not in "OSc":
            return pl.Series(name, values)
    elif str(getattr(getattr(values, "type", None), "tz", "")).startswith(("+", "-")):
        # polars refuses a zone such as +05:30.
        return pl.Series(name, values.cast(f"timestamp[{values.type.unit}]")).dt.replace_time_zone("UTC")
    elif hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return pl.Series(name, values)
    cells = [cell.item() if isinstance(cell, np.number | np.character) else cell for cell in values]
    if len(set(map(type, cells)) - {type(None)}) <= 1:
        try:
            if (series := pl.Series(name, cells)).dtype != pl.Object:
                return series
        except (TypeError, OverflowError, pl.exceptions.PolarsError):
            pass
    # Mixed types share no dtype but text: as floats, long integers would lose digits.
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)


def _to_frame(source: Any) -> tuple[pl.DataFrame, str]:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source if isinstance(source, pl.DataFrame) else source.collect(), "data frame"
    if scipy.sparse.issparse(source):
        cells = source.tocoo()
        return pl.DataFrame({"user": cells.row, "item": cells.col, "rating": cells.data}), "sparse matrix"
    if hasattr(source, "iloc") and source.ndim == 2:
        levels = [name for name in source.index.names if name is not None and name not in source.columns]
        return _of_columns(list((source.reset_index(levels) if levels else source).items())), "data frame"
    if hasattr(source, "column_names") and hasattr(source, "columns"):
        return _of_columns(list(zip(source.column_names, source.columns, strict=True))), "Arrow table"
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        return pl.DataFrame(source), "Arrow table"
    if isinstance(source, Mapping) and not any(map(np.isscalar, source.values())):
        return _of_columns(list(source.items())), "table"
    if isinstance(source, np.ndarray) and source.dtype.names:
        return _of_columns([(name, source[name]) for name in source.dtype.names]), "array"
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return _of_columns([("", column) for column in source.T]), "array"
    if isinstance(source, list | tuple):
        return _of_rows(source), "list"
    raise BlendError(
        f"Cannot read a table from this {type(source).__name__}. Pass a path, a data frame, "
        "a sparse matrix, a 2-D array or a list of (user, item, ...) tuples."
    )


def _of_rows(rows: Sequence[Any]) -> pl.DataFrame:
    if rows and all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        return _of_columns([(key, [row.get(key) for row in rows]) for key in keys])
    for number, row in enumerate(rows):
        if not isinstance(row, tuple | list | np.ndarray) or len(row) != len(rows[0]):
            raise BlendError(f"Row {number} of the list is {row!r}. Pass tuples of one length.")
    columns = list(zip(*rows, strict=True)) or [(), ()]
    names = getattr(rows[0], "_fields", None) if rows else None
    return _of_columns(list(zip(names or [""] * len(columns), columns, strict=True)))


def _of_columns(columns: Sequence[tuple[Any, Any]]) -> pl.DataFrame:
    names = distinct_names(str(name) for name, _ in columns)
    series = [to_series(values, name) for name, (_, values) in zip(names, columns, strict=True)]
    if len({len(column) for column in series}) > 1:
        raise BlendError("The columns of the table differ in length.")
    return pl.DataFrame(series)

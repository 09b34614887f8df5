"""Tables that are not ratings: prediction files and lists of ids."""

import os
from collections.abc import Iterable
from typing import Any

import polars as pl

from base_models.core.errors import BlendError
from blend.tables.chunk import Chunk
from blend.tables.frames import to_series
from blend.tables.header import Expected
from blend.tables.ids import canonical_ids
from blend.tables.names import Role, candidates
from blend.tables.sources import Source, read_chunks


def read_table(source: Source, encoding: str | None = None) -> pl.DataFrame:
    """A whole table with a header. Cells of text files stay text; typed formats keep their types."""
    return read_whole(source, Expected(header=True, encoding=encoding))[0]


def read_whole(source: Source, expected: Expected) -> tuple[pl.DataFrame, Chunk]:
    """The table, and its first chunk, which knows where it came from."""
    chunks = list(read_chunks(source, expected))
    return pl.concat([chunk.frame for chunk in chunks], how="vertical_relaxed"), chunks[0]


def read_ids(
    source: Source | Iterable[Any], role: Role | None = None, encoding: str | None = None
) -> pl.Series:
    """The distinct ids of a file or a sequence, in order, as text.

    Of several columns, the one named for `role` is taken, or else the first.
    """
    if isinstance(source, str | os.PathLike) or len(getattr(source, "shape", "1")) == 2:
        frame, _ = read_whole(source, Expected(one_column=True, encoding=encoding))  # type: ignore[arg-type]
        named = candidates(role, frame.columns) if role else []
        ids = frame[named[0]] if named else frame.to_series()
    elif isinstance(source, Iterable):
        ids = to_series(source)
    else:
        raise BlendError(f"Expected a list of ids or the path of one, but got {source!r}.")
    return canonical_ids(ids).drop_nulls().unique(maintain_order=True).alias("id")

"""Tables that are not ratings, read whole."""

import polars as pl

from blend.tables.chunk import Chunk
from blend.tables.header import Expected
from blend.tables.sources import Source, read_chunks


def read_table(source: Source, encoding: str | None = None) -> pl.DataFrame:
    """A whole table with a header. Cells of text files stay text; typed formats keep their types."""
    return read_whole(source, Expected(header=True, encoding=encoding))[0]


def read_whole(source: Source, expected: Expected) -> tuple[pl.DataFrame, Chunk]:
    """The table, and its first chunk, which knows where it came from."""
    chunks = list(read_chunks(source, expected))
    return pl.concat([chunk.frame for chunk in chunks], how="vertical_relaxed"), chunks[0]

"""Pairs to score, streamed in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from base_models.core import Floats, Longs
from blend.tables.columns import AUTOMATIC, Columns
from blend.tables.reader import Reader
from blend.tables.sources import Source


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of a table of pairs."""

    rows: pl.DataFrame
    """Every input column as given. With no header, the columns are named for their roles."""
    users: pl.Series
    items: pl.Series
    times: Longs
    values: Floats | None
    """The ratings if they were asked for, with NaN for an empty or unrated one."""
    progress: float
    columns: Columns
    named: bool
    """Whether the caller named the user and item columns."""

    def __len__(self) -> int:
        return self.rows.height


def read_batches(
    source: Source,
    columns: Columns = AUTOMATIC,
    *,
    remembered: Columns | None = None,
    need_rating: bool = False,
    batch_rows: int = 1 << 18,
) -> Iterator[Batch]:
    """The rows of `source` in order, at most `batch_rows` at a time. No rows give one empty batch."""
    reader = Reader(source, columns, remembered or AUTOMATIC, need_rating)
    titles: dict[str, str] = {name: role for role, name in reader.names.items()}
    for chunk in reader.chunks(batch_rows):
        rows = chunk.frame if chunk.headed else chunk.frame.rename(titles)
        ids = reader.cells(chunk, "user"), reader.cells(chunk, "item")
        values, times = reader.ratings(chunk) if need_rating else None, reader.times(chunk)
        yield Batch(rows, *ids, times, values, chunk.progress, reader.columns, columns.name_both_ids)

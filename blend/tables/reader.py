"""`Reader`: a source whose columns have been understood."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from base_models.core.arrays import Floats, Longs
from base_models.core.ratings import NO_TIME
from blend.tables.chunk import Chunk
from blend.tables.columns import NO_COLUMN, Columns, find_columns, ignores_time
from blend.tables.header import Expected
from blend.tables.names import Role, plain
from blend.tables.numbers import parse_ratings
from blend.tables.sources import Source, read_chunks
from blend.tables.times import TimeReader


class Reader:
    """Finds the columns from the first chunk, and then reads every chunk the same way."""

    def __init__(
        self,
        source: Source,
        options: Columns,
        remembered: Columns | None,
        need_rating: bool,
        ordered: bool = False,
    ) -> None:
        remembered = remembered or Columns()
        known = [*options.given().values(), *remembered.given().values()]
        self._source = source
        self._expected = Expected(
            frozenset(plain(name) for name in known if not name.isdecimal()) - {NO_COLUMN, ""}
        )
        self._chunks = read_chunks(source, self._expected)
        self.first = next(self._chunks)
        self.names: dict[Role, str] = find_columns(self.first, options, remembered, need_rating, ordered)
        self._undated = ignores_time(options, remembered)
        self._times = TimeReader(options.date_order, remembered.date_order, self._all_time_cells)

    def chunks(self, most_rows: int) -> Iterator[Chunk]:
        """The table's rows, once."""
        before = 0.0
        for chunk in chain([self.first], self._chunks):
            if len(chunk) <= most_rows:
                yield chunk
            else:
                for start in range(0, len(chunk), most_rows):
                    share = min((start + most_rows) / len(chunk), 1.0)
                    yield replace(
                        chunk.slice(start, most_rows), progress=before + share * (chunk.progress - before)
                    )
            before = chunk.progress

    @property
    def columns(self) -> Columns:
        """What was understood, in the form that the options take."""
        position = self.first.frame.get_column_index
        found = {
            role: name if self.first.headed else str(position(name) + 1) for role, name in self.names.items()
        }
        time = NO_COLUMN if self._undated else found.get("time")
        return Columns(found["user"], found["item"], found.get("rating"), time, self._times.order)

    def cells(self, chunk: Chunk, role: Role) -> pl.Series:
        return chunk.frame.get_column(self.names[role])

    def ratings(self, chunk: Chunk) -> Floats:
        return parse_ratings(self.cells(chunk, "rating"), chunk.locate)

    def times(self, chunk: Chunk) -> Longs:
        if "time" not in self.names:
            return np.full(len(chunk), NO_TIME)
        return self._times.read(self.cells(chunk, "time"), chunk.locate)

    def _all_time_cells(self) -> Iterator[pl.Series]:
        for chunk in read_chunks(self._source, self._expected):
            yield self.cells(chunk, "time")

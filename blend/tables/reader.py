"""`Reader`: a source whose columns have been understood."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from base_models.core import NO_TIME, BlendError, Floats, Longs
from blend.tables.chunk import Chunk
from blend.tables.columns import NO_COLUMN, NONE, Columns, find_columns, ignores_time
from blend.tables.header import Expected
from blend.tables.matrix import unpivoted
from blend.tables.names import ROLES, Role, candidates, plain
from blend.tables.numbers import parse_ratings
from blend.tables.rating_values import heap_of_zeros
from blend.tables.sources import Source, read_chunks
from blend.tables.times import TimeReader

_MATRIX_HINT = " If it has a column for each item instead, put the user first and keep only ratings after it."


class Reader:
    """Finds the columns from the first chunk, and then reads every chunk the same way."""

    def __init__(
        self,
        source: Source,
        options: Columns,
        remembered: Columns,
        need_rating: bool | None,
        ordered: bool = False,
    ) -> None:
        known = [*options.given().values(), *remembered.given().values()]
        self._source = source
        names = frozenset(plain(name) for name in known if not name.isdecimal()) - {NO_COLUMN, ""}
        self._expected = Expected(names, encoding=options.encoding, usual_encoding=remembered.encoding)
        # Markers carry over from training. "none" does not: it vouched only for the values seen then.
        unrated = [*([] if options.unrated == NONE else remembered.markers), str(options.unrated or "")]
        self._options = replace(options, unrated=unrated, encoding=options.encoding or remembered.encoding)
        self._chunks = read_chunks(source, self._expected)
        self.first = next(self._chunks)
        self.is_matrix = False
        try:
            self.names = find_columns(self.first, options, remembered, need_rating, ordered)
        except BlendError as error:
            wide = need_rating is not False and not (options.item or options.rating)
            if not (wide and self._read_as_matrix()):
                wide &= self.first.frame.width > 5 and not candidates("item", self.first.frame.columns)
                raise BlendError(f"{error}{_MATRIX_HINT if wide else ''}") from None
        self._undated = ignores_time(options, remembered)
        ordinal = options.ordinal_time or remembered.ordinal_time
        self._times = TimeReader(options.date_order, remembered.date_order, self._all_time_cells, ordinal)

    def _read_as_matrix(self) -> bool:
        wide = self.first
        if (chunks := unpivoted(wide, chain([wide], self._chunks))) is None:
            return False
        self._chunks, self.first, self.names = chunks, next(chunks), {role: role for role in ROLES[:3]}
        self.is_matrix = True
        # A matrix with no empty cell has to fill its gaps with something.
        if self._options.unrated is None and len(self.first) >= len(wide) * (wide.frame.width - 1):
            levels, counts = np.unique(self.ratings(self.first).astype(float), return_counts=True)
            many = len(levels) > 3 and not levels[0] and counts[0] > 0.4 * counts.sum()
            self._options = replace(self._options, unrated=0 if many or heap_of_zeros(levels, counts) else ())
        return True

    def chunks(self, most_rows: int) -> Iterator[Chunk]:
        """The table's rows, once."""
        before = 0.0
        for chunk in chain([self.first], self._chunks):
            for start in range(0, max(len(chunk), 1), most_rows):
                share = min((start + most_rows) / max(len(chunk), 1), 1.0)
                progress = chunk.progress - (1 - share) * (chunk.progress - before)
                yield replace(chunk.slice(start, most_rows), progress=progress)
            before = chunk.progress

    @property
    def columns(self) -> Columns:
        """What was understood, in the form that the options take."""
        places = {name: str(n) for n, name in enumerate(self.first.frame.columns, 1) if not self.first.headed}
        found = {role: places.get(name, name) for role, name in self.names.items()}
        roles = found["user"], found["item"], found.get("rating")
        time, order = NO_COLUMN if self._undated else found.get("time"), self._times.order
        unrated, encoding = self._options.unrated, self._options.encoding
        return Columns(*roles, time, order, unrated, encoding, ordinal_time=self._times.ordinal)

    def cells(self, chunk: Chunk, role: Role) -> pl.Series:
        return chunk.frame.get_column(self.names[role])

    def ratings(self, chunk: Chunk, given: Floats | None = None) -> Floats:
        """The chunk's ratings, or those `given` for it, with NaN where there is none."""
        if given is None and "rating" not in self.names:
            return np.full(len(chunk), np.nan, np.float32)
        values = parse_ratings(self.cells(chunk, "rating"), chunk.locate) if given is None else given
        if len(markers := self._options.markers):
            values[np.isin(values, markers)] = np.nan
        return values

    def times(self, chunk: Chunk) -> Longs:
        if "time" not in self.names:
            return np.full(len(chunk), NO_TIME)
        return self._times.read(self.cells(chunk, "time"), chunk.locate)

    def _all_time_cells(self) -> Iterator[pl.Series]:
        for chunk in read_chunks(self._source, self._expected):
            yield self.cells(chunk, "time")

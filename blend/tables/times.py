"""Times in any notation, as seconds since 1970 in UTC."""

import re
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from base_models.core import DAY, NO_TIME, BlendError, Longs
from blend.tables.chunk import Locate, first_true
from blend.tables.date_formats import YEAR_LAST, DateOrder, format_of
from blend.tables.numbers import BLANKS, lenient_numbers

_EARLIEST, _LATEST = -5_364_662_400, 10_413_792_000  # The years 1800 and 2300.
FIRST_LIKELY_TIME = 10**8  # 1973. Smaller numbers are more likely an order, counts or ids.
_PER_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
_PACKED = {"YYYYMMDD": "%Y%m%d", "YYYYMMDDhhmmss": "%Y%m%d%H%M%S"}
_SPREADSHEET, _SPREADSHEET_1970 = "spreadsheet days", 25_569


class TimeReader:
    """Reads one column, chunk after chunk. What it decides about the notation holds for the whole table.

    `whole_column` reads the column again; it is called only if a chunk cannot tell day from month.
    `usual_order` applies if the whole column cannot. If `ordinal`, no small number is a year or a day.
    """

    def __init__(
        self,
        order: DateOrder | None = None,
        usual_order: DateOrder | None = None,
        whole_column: Callable[[], Iterable[pl.Series]] = tuple,
        ordinal: bool = False,
    ) -> None:
        self.order, self.ordinal = order, ordinal
        self._usual_order = usual_order
        self._whole_column = whole_column
        self._unit: str | None = None

    def read(self, cells: pl.Series, locate: Locate = str) -> Longs:
        """Seconds, with `NO_TIME` for an empty cell."""
        if cells.null_count() == len(cells):
            return np.full(len(cells), NO_TIME)
        if cells.dtype in (pl.Date, pl.Datetime):
            return self._in_range(_seconds(cells), cells, locate)
        if cells.dtype.is_numeric():
            return self._from_numbers(lenient_numbers(cells), cells, locate)
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
            raise self._refusal(cells, first_true(cells.is_not_null()), locate)
        text = cells.cast(pl.String)
        numbers = text.cast(pl.Int64, strict=False)
        if numbers.null_count() == text.null_count():
            return self._from_numbers(numbers, cells, locate)
        return self._from_text(text, locate)

    def _from_numbers(self, numbers: pl.Series, cells: pl.Series, locate: Locate) -> Longs:
        if numbers.dtype.is_float():
            numbers = numbers.cast(pl.Float64).fill_nan(None)
        if numbers.null_count() == len(numbers):
            return np.full(len(numbers), NO_TIME)
        if self._unit is None:
            self._unit = _unit_of(numbers, self.ordinal)
            self.ordinal = self._unit == "an order"
        if self._unit == _SPREADSHEET:
            numbers = ((numbers.cast(pl.Float64) - _SPREADSHEET_1970) * DAY).round()
        seconds = numbers.cast(pl.Int64, strict=False)
        if self._unit == "years":
            seconds = _parse(seconds.cast(pl.String) + "-01-01", "%Y-%m-%d")
        elif self._unit in _PACKED:
            seconds = _parse(seconds.cast(pl.String), _PACKED[self._unit])
        elif (per_second := _PER_SECOND.get(self._unit, 1)) > 1:
            seconds //= per_second
            # Seconds among milliseconds would all land in early 1970.
            seconds = seconds.set((seconds.abs() < _LATEST // 1000) & (numbers != 0), None)
        if seconds.null_count() > numbers.null_count():
            raise self._refusal(cells, first_true(seconds.is_null() & numbers.is_not_null()), locate)
        return self._in_range(seconds, cells, locate)

    def _from_text(self, cells: pl.Series, locate: Locate) -> Longs:
        """Parse all cells in the notation of the first unread one, until none is left."""
        times = np.full(len(cells), NO_TIME)
        rows, text = np.arange(len(cells)), cells.fill_null("").str.strip_chars()

        def locate_unread(row: int) -> str:
            return locate(int(rows[row]))

        while len(rows):
            example = text[0]
            if example.lower() in BLANKS:
                done = text.str.to_lowercase().is_in(BLANKS).to_numpy()
            else:
                if re.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", example):
                    found = self._from_numbers(lenient_numbers(text), text, locate_unread)
                else:
                    found = self._like_first(text, locate_unread)
                done = found != NO_TIME
                times[rows] = found
            if not done[0]:
                raise self._refusal(text, 0, locate_unread)
            rows, text = rows[~done], text.filter(pl.Series(~done))
        return times

    def _like_first(self, text: pl.Series, locate: Locate) -> Longs:
        if self.order is None and re.match(YEAR_LAST, text[0]):
            self.order = self._find_order(text, locate)
        pattern = format_of(text[0], self.order)
        if pattern is None:
            raise self._refusal(text, 0, locate)
        seconds = _parse(text, pattern).fill_null(NO_TIME).to_numpy()
        return np.where((seconds >= _EARLIEST) & (seconds <= _LATEST), seconds, NO_TIME)

    def _find_order(self, text: pl.Series, locate: Locate) -> DateOrder | None:
        matters = False
        for cells in chain([text], self._whole_column()):
            distinct = cells.cast(pl.String).unique(maintain_order=True)
            fields = distinct.str.strip_chars().str.extract_groups(YEAR_LAST)
            first, second = (field.cast(pl.Int8, strict=False) for field in fields.struct.unnest())
            telling = (first > 12) ^ (second > 12)
            if telling.any():
                return "day-first" if first[first_true(telling)] > 12 else "month-first"
            matters |= (first != second).any()
        if matters and self._usual_order is None:
            raise BlendError(
                f"{locate(0)}: in dates such as {text[0]!r}, day and month could be swapped. "
                "Pass --date-order day-first or --date-order month-first."
            )
        return self._usual_order

    def _in_range(self, seconds: pl.Series, cells: pl.Series, locate: Locate) -> Longs:
        known = _present(seconds)
        if not _EARLIEST <= known.min() <= known.max() <= _LATEST:
            raise self._refusal(cells, first_true(~seconds.is_between(_EARLIEST, _LATEST)), locate)
        return (seconds.fill_null(NO_TIME).to_numpy() if seconds.has_nulls() else known).copy()

    def _refusal(self, cells: pl.Series, row: int, locate: Locate) -> BlendError:
        notation = f" in the column's notation ({known})" if (known := self._unit or self.order) else ""
        return BlendError(
            f"{locate(row)}: {cells[row]!r:.80} is not a date or time{notation}. "
            "Write it like 2024-01-31 18:30, name another column with --time, or pass --time none."
        )


def holds_times(cells: pl.Series) -> bool:
    # Judged on a few cells, so that a bad one further down is reported with its line.
    return bool(_sample_times(cells.drop_nulls().head(5)).max(initial=0) >= FIRST_LIKELY_TIME)


def fineness(cells: pl.Series) -> tuple[int, bool]:
    """How finely a column tells time. Of two equally fine, numbers win: they are never ambiguous."""
    if not len(times := _sample_times(cells.head(1000))) or np.abs(times).max() < FIRST_LIKELY_TIME:
        return -1, False
    return sum(bool(np.any(times % step)) for step in (DAY, 3600, 60)), str(cells[0]).isdecimal()


def _sample_times(cells: pl.Series) -> Longs:
    try:
        times = TimeReader(usual_order="day-first").read(cells)
    except BlendError:
        return np.empty(0, np.int64)
    return np.extract(times != NO_TIME, times)


def _present(numbers: pl.Series) -> NDArray[Any]:
    return (numbers.drop_nulls() if numbers.has_nulls() else numbers).to_numpy()


def _unit_of(numbers: pl.Series, ordinal: bool) -> str:
    values = _present(numbers)[:10_000].astype(np.float64)
    low, high = values.min(), values.max()
    sizes = np.sort(np.abs(values[values != 0]))
    middle = sizes[len(sizes) // 2] if len(sizes) else 0
    for name, scale in ("YYYYMMDD", 1), ("YYYYMMDDhhmmss", 10**6):
        if 1900_00_00 * scale < middle < 2100_00_00 * scale:
            dates = _parse(pl.Series(values).cast(pl.Int64, strict=False).cast(pl.String), _PACKED[name])
            if dates.null_count() <= len(dates) // 10:
                return name
    if _SPREADSHEET_1970 <= low <= high < 60_000 and not ordinal:
        return _SPREADSHEET
    if max(-low, high) < FIRST_LIKELY_TIME:
        return "years" if 1900 <= low <= high <= 2100 and not ordinal else "an order"
    return next((name for name, scale in _PER_SECOND.items() if middle < _LATEST * scale), "nanoseconds")


def _parse(text: pl.Series, pattern: str) -> pl.Series:
    try:
        return _seconds(text.str.to_datetime(pattern, time_unit="ms", strict=False))
    except pl.exceptions.PolarsError:
        return pl.repeat(None, len(text), dtype=pl.Int64, eager=True)


def _seconds(dates: pl.Series) -> pl.Series:
    ticks = dates.to_physical().cast(pl.Int64)
    if isinstance(dates.dtype, pl.Datetime):
        return ticks // {"ms": 10**3, "us": 10**6, "ns": 10**9}[dates.dtype.time_unit]
    return ticks * DAY

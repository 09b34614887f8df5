"""Writing Excel workbooks in which text stays text."""

import json
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from base_models.core import BlendError
from blend.tables.ids import bytes_as_text

MAX_ROWS = 1_048_575
_MAX_TEXT = 32_767
_DATE_FORMAT = "yyyy-mm-dd hh:mm:ss"
_MAX_EXACT = 10**15  # Excel keeps 15 digits.


def flat(frame: pl.DataFrame, keep_nested: bool = False) -> pl.DataFrame:
    """The frame with bytes, lists and records as text, for formats whose cells cannot hold them."""
    odd = [c for c in frame if c.dtype.is_nested() or c.dtype in (pl.Duration, pl.Binary)]
    odd = [cells for cells in odd if not keep_nested or "Binary" in str(cells.dtype)]
    return frame.with_columns(map(_as_text, odd)) if odd else frame


def write_workbook(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "nan_inf_to_errors": True, "default_date_format": _DATE_FORMAT}
    with path.open("wb") as file, Workbook(file, options) as book:
        sheet = book.add_worksheet()
        n_rows = 0
        for frame in frames:
            if n_rows + frame.height > MAX_ROWS:
                raise BlendError(f"A sheet holds at most {MAX_ROWS:,} rows. Write .csv or .parquet instead.")
            if not n_rows:
                _write_row(sheet, 0, tuple(frame.columns))
            # Through text, a float32 of 3.6 is not shown as 3.5999999.
            frame = flat(frame).with_columns(
                pl.col(pl.Float32).cast(pl.String).cast(pl.Float64),
                pl.selectors.datetime(time_zone="*").dt.to_string(),
            )
            for number, row in enumerate(frame.iter_rows(), n_rows + 1):
                _write_row(sheet, number, row)
            n_rows += frame.height


def _write_row(sheet: Any, number: int, row: tuple[Any, ...]) -> None:
    for column, cell in enumerate(row):
        if isinstance(cell, str) or (isinstance(cell, int | Decimal) and abs(int(cell)) >= _MAX_EXACT):
            if len(text := str(cell)) > _MAX_TEXT:
                raise BlendError(f"Row {number} has a text too long for a sheet. Write .csv or .parquet.")
            if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would take it for markup.
                sheet.write_rich_string(number, column, text[:1], text[1:2], text[2:])
            else:
                sheet.write_string(number, column, text)
        elif cell is not None:
            sheet.write(number, column, cell)


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Binary:
        return bytes_as_text(cells)
    dump = partial(json.dumps, default=str, ensure_ascii=False)
    return pl.Series(cells.name, [None if c is None else dump(c) for c in cells.to_list()], pl.String)

"""Writing Excel workbooks in which text stays text."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from base_models.core.errors import BlendError

MAX_ROWS = 1_048_575
_MAX_TEXT = 32_767
_MAX_EXACT = 10**15  # Excel keeps 15 digits.


def flat(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with lists and records as JSON text, for formats whose cells hold one value."""
    nested = [cells for cells in frame if cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Binary)]
    return frame.with_columns(map(_as_json, nested)) if nested else frame


def write_workbook(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    from xlsxwriter import Workbook

    options = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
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
                pl.col(pl.Datetime(time_zone="*")).dt.to_string(),
            )
            for number, row in enumerate(frame.iter_rows(), n_rows + 1):
                _write_row(sheet, number, row)
            n_rows += frame.height


def _write_row(sheet: Any, number: int, row: tuple[Any, ...]) -> None:
    for column, cell in enumerate(row):
        if isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= _MAX_EXACT):
            if len(text := str(cell)) > _MAX_TEXT:
                raise BlendError(
                    f"Row {number} has a text too long for a sheet. Write .csv or .parquet instead."
                )
            if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would take it for markup.
                sheet.write_rich_string(number, column, text[:1], text[1:2], text[2:])
            else:
                sheet.write_string(number, column, text)
        elif cell is not None:
            sheet.write(number, column, cell)


def _as_json(cells: pl.Series) -> pl.Series:
    texts = [
        None if cell is None else json.dumps(cell, default=str, ensure_ascii=False)
        for cell in cells.to_list()
    ]
    return pl.Series(cells.name, texts, pl.String)

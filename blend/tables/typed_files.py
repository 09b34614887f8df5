"""Formats whose cells have types: Parquet, JSON and Excel workbooks."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from urllib.parse import unquote

import numpy as np
import polars as pl

from base_models.core.errors import BlendError
from blend.tables.chunk import Chunk
from blend.tables.files import Part
from blend.tables.header import HEAD_ROWS, Expected, find_start, named_header
from blend.tables.text import blocks

PARQUET_ROWS = 1 << 19


def read_parquet(part: Part) -> Iterator[Chunk]:
    on_disk = part.path if part.path and part.path.suffix != ".gz" else None
    scan = pl.scan_parquet(on_disk or io.BytesIO(part.start(-1)), glob=False, hive_partitioning=False)
    n_rows = scan.select(pl.len()).collect().item()
    # A partitioned folder keeps some columns in its subfolders' names.
    for key, value in re.findall(r"([^/=]+)=([^/]*)/", part.inner):
        cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        scan = scan.with_columns(pl.lit(cell, pl.String).alias(key))
    step = PARQUET_ROWS if len(scan.collect_schema()) <= 16 else PARQUET_ROWS // 4  # Wide rows weigh more.
    for start in range(0, max(n_rows, 1), step):
        frame = scan.slice(start, step).collect()
        stop = start + frame.height
        yield Chunk(frame, part.name, "Parquet", range(start + 1, stop + 1), progress=stop / max(n_rows, 1))


def read_json_array(part: Part) -> Iterator[Chunk]:
    frame = pl.read_json("".join(block.text for block in blocks(part)).encode(), infer_schema_length=None)
    yield Chunk(frame, part.name, "JSON", range(1, frame.height + 1), "record")


def read_json_lines(part: Part) -> Iterator[Chunk]:
    # A key or a fraction may first appear on the last line, so one pass settles the columns' types.
    kinds = [chunk.frame.clear() for chunk in _json_chunks(part, None)]
    yield from _json_chunks(part, pl.concat(kinds, how="diagonal_relaxed").schema)


def _json_chunks(part: Part, schema: pl.Schema | None) -> Iterator[Chunk]:
    first = 1
    for text, progress in blocks(part):
        lines = text.split("\n")
        records = {number: line for number, line in enumerate(lines, first) if line.strip()}
        first += len(lines) - 1
        if not records:
            continue
        try:
            frame = pl.read_ndjson(
                "\n".join(records.values()).encode(), schema=schema, infer_schema_length=None
            )
        except pl.exceptions.PolarsError:
            _refuse_bad_record(records, part.name)
            raise
        yield Chunk(frame, part.name, "JSON Lines", np.array(list(records)), "line", progress=progress)


def _refuse_bad_record(records: dict[int, str], origin: str) -> None:
    for number, line in records.items():
        try:
            json.dumps(dict(json.loads(line)), allow_nan=False)
        except (ValueError, TypeError):
            raise BlendError(
                f"{origin}, line {number}: {line[:120]!r} is not a JSON object with finite numbers."
            ) from None


def read_workbook(part: Part, expected: Expected) -> Iterator[Chunk]:
    """The sheet with a header of known names, or else the largest, as text."""
    import fastexcel

    try:
        book = fastexcel.read_excel(_with_errors_as_text(part.start(-1)))
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in book.sheet_names
        }
    except (fastexcel.FastExcelError, ValueError) as error:
        raise BlendError(f"Cannot read {part.name} as a workbook: {str(error).splitlines()[0]}.") from None
    heads = {name: sheet.head(HEAD_ROWS).fill_null("").rows() for name, sheet in sheets.items()}
    named = [name for name, rows in heads.items() if named_header(rows, expected) is not None]
    if len(named) > 1:
        raise BlendError(
            f"{part.name} has tables on several sheets ({', '.join(named)}). Save one by itself."
        )
    name = named[0] if named else max(sheets, key=lambda name: sheets[name].height)
    if not any(cell.strip() for row in heads[name] for cell in row):
        raise BlendError(f"{part.name} is empty.")
    start = find_start(heads[name], expected)
    frame = sheets[name].slice(start.skip)
    frame.columns = start.names
    rows = range(start.skip + 1, start.skip + 1 + frame.height)
    yield Chunk(frame, part.name, "Excel", rows, headed=start.headed).without_blank_rows()


def _with_errors_as_text(workbook: bytes) -> bytes:
    """fastexcel reads `#DIV/0!` as an empty cell, which would hide a bad rating. Mark such cells as text."""
    if not workbook.startswith(b"PK"):
        return workbook
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook)) as original, zipfile.ZipFile(copy, "w") as changed:
        for name in original.namelist():
            content = original.read(name)
            if name.endswith(".xml") and b' t="e"' in content:
                content = re.sub(rb'(<(?:\w+:)?c [^<>]*t=)"e"', rb'\1"str"', content)
            changed.writestr(name, content)
    return copy.getvalue()

"""Formats whose cells have types: Parquet, JSON and Excel workbooks."""

import base64
import io
import json
import re
import zipfile
from collections.abc import Iterator
from urllib.parse import unquote

import numpy as np
import polars as pl

from base_models.core import BlendError
from blend.tables.chunk import Chunk, EmptyTableError
from blend.tables.files import Part
from blend.tables.header import HEAD_ROWS, Expected, find_start, named_header
from blend.tables.text import blocks, first_characters

PARQUET_ROWS = 1 << 19
MAX_JSON_ARRAY = 20_000_000
MAX_WORKBOOK_BYTES = 250_000_000
MAX_WORKBOOK_CELLS = 10_000_000
_NESTED = "does not have an object for each row. Save it that way, as orient='records' does in pandas."


def read_parquet(part: Part) -> Iterator[Chunk]:
    source = part.path if part.path and part.path.suffix != ".gz" else part.start(-1)
    types = base64.b64decode(pl.read_parquet_metadata(source).get("ARROW:schema", ""))
    if re.search(rb"[-+]\d\d:[1-5]\d", types):
        # polars fails on a zone such as +05:30. Without Arrow's notes on types, the same times are in UTC.
        source = b"ARROW:unused".join(part.start(-1).rsplit(b"ARROW:schema", 1))
    scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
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


def read_json(part: Part) -> Iterator[Chunk]:
    start = first_characters(part, 100_000)
    # Each key becomes a column, so ids as keys would make a vast table.
    if len(set(re.findall(r'"([^"]*)"\s*:', start))) > 1000:
        raise BlendError(f"{part.name} {_NESTED}")
    if start.lstrip().startswith("{"):
        # A key or a fraction may first appear on the last line, so one pass settles the columns' types.
        kinds = [chunk.frame.clear() for chunk in _json_chunks(part, None)]
        yield from _json_chunks(part, pl.concat(kinds, how="diagonal_relaxed").schema)
    elif len(text := first_characters(part, MAX_JSON_ARRAY + 2)) <= MAX_JSON_ARRAY:
        frame = pl.read_json(_nan_as_null(text), infer_schema_length=None)
        yield Chunk(frame, part.name, "JSON", range(1, frame.height + 1), "record")
    else:
        raise BlendError(f"{part.name} is JSON of over {MAX_JSON_ARRAY:,} characters. Save it as JSON Lines.")


def _json_chunks(part: Part, schema: pl.Schema | None) -> Iterator[Chunk]:
    first = 1
    for text, progress in blocks(part):
        lines = text.split("\n")
        records = {number: line for number, line in enumerate(lines, first) if line.strip()}
        first += len(lines) - 1
        if not records:
            continue
        try:
            frame = pl.read_ndjson(_nan_as_null(text), schema=schema, infer_schema_length=None)
        except pl.exceptions.PolarsError:
            _refuse_bad_record(records, part.name)
            raise
        if len(frame) == 1 and sum(dtype.is_nested() for dtype in frame.dtypes) >= max(frame.width - 1, 1):
            raise BlendError(f"{part.name} {_NESTED}")
        yield Chunk(frame, part.name, "JSON Lines", np.array(list(records)), "line", progress=progress)


def _nan_as_null(text: str) -> bytes:
    return (re.sub(r'": ?NaN\b', '":null', text) if "NaN" in text else text).encode()


def _refuse_bad_record(records: dict[int, str], origin: str) -> None:
    for number, line in records.items():
        try:
            json.dumps(dict(json.loads(_nan_as_null(line))), allow_nan=False)
        except (ValueError, TypeError):
            problem = f"{line[:120]!r} is not a JSON object with finite numbers. Write one object a line"
            raise BlendError(f"{origin}, line {number}: {problem}.") from None


def read_workbook(part: Part, expected: Expected) -> Iterator[Chunk]:
    """The sheet with a header of known names, or else the largest, as text."""
    import fastexcel

    content = _prepared(part)
    try:
        book = fastexcel.read_excel(content)
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in book.sheet_names
        }
    except (fastexcel.FastExcelError, ValueError) as error:
        raise BlendError(f"Cannot read {part.name} as a workbook: {str(error).splitlines()[0]}.") from None
    heads = {name: sheet.head(HEAD_ROWS).fill_null("").rows() for name, sheet in sheets.items()}
    named = [name for name, rows in heads.items() if named_header(rows, expected) is not None]
    if len(named) > 1:
        raise BlendError(f"{part.name} has tables on several sheets ({', '.join(named)}). Save one alone.")
    name = named[0] if named else max(sheets, key=lambda name: sheets[name].height)
    if not any(cell.strip() for row in heads[name] for cell in row):
        raise EmptyTableError(f"{part.name} is empty.")
    start = find_start(heads[name], expected, part.name)
    frame = sheets[name].slice(start.skip)
    frame.columns = start.names
    rows = range(start.skip + 1, start.skip + 1 + frame.height)
    yield Chunk(frame, part.name, "Excel", rows, headed=start.headed, typed=False).without_blank_rows()


def _prepared(part: Part) -> bytes:
    """The workbook, if it is within the limits, with errors such as `#DIV/0!` as text rather than empty."""
    workbook, copy, n_cells = part.start(-1), io.BytesIO(), 0
    if not workbook.startswith(b"PK"):
        return workbook
    with zipfile.ZipFile(io.BytesIO(workbook)) as original, zipfile.ZipFile(copy, "w") as changed:
        if sum(entry.file_size for entry in original.infolist()) > MAX_WORKBOOK_BYTES:
            raise BlendError(f"{part.name} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
        for name in original.namelist():
            content = original.read(name)
            if name.endswith(".xml") and b' t="e"' in content:
                content = re.sub(rb'(<(?:\w+:)?c [^<>]*t=)"e"', rb'\1"str"', content)
            # A sheet is loaded as the whole rectangle up to its farthest filled cells.
            last_row, letters = b"0", {b""}
            for cell in re.finditer(rb' r="([A-Z]+)(\d+)"[^<>/]*>(?!</)', content):
                letters.add(cell[1])
                last_row = cell[2]
            last = max(letters, key=lambda column: (len(column), column))
            n_cells += int(last_row) * sum((letter - 64) * 26**n for n, letter in enumerate(last[::-1]))
            if n_cells > MAX_WORKBOOK_CELLS:
                raise BlendError(
                    f"{part.name} reaches column {last.decode()} and row {int(last_row):,}; the limit is "
                    f"{MAX_WORKBOOK_CELLS:,} cells. Delete any stray cell out there, or save it as CSV."
                )
            changed.writestr(name, content)
    return copy.getvalue()

"""Any source, as a stream of chunks. A file's format is told by its content, not by its name."""

import csv
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import polars as pl

from base_models.core import BlendError
from blend.tables.chunk import Chunk, EmptyTableError
from blend.tables.delimited import read_delimited
from blend.tables.files import Part, parts_of
from blend.tables.forking import require_working_polars
from blend.tables.frames import chunk_in_memory
from blend.tables.header import Expected
from blend.tables.netflix import is_netflix, read_netflix
from blend.tables.text import Block, blocks, encoding_of, first_characters
from blend.tables.typed_files import read_json, read_parquet, read_workbook


class Shaped(Protocol):
    """A pandas, polars or Arrow table, a sparse matrix or a 2-D array."""

    @property
    def shape(self) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | Shaped | pl.LazyFrame | Sequence[Sequence[Any]]

_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError, pl.exceptions.PolarsError)
_MATRIX_MARKET = re.compile(r"(?i)%%MatrixMarket +matrix +coordinate +\w+ +general\s*(%.*\s*)*\d.*")


def read_chunks(source: Source, expected: Expected) -> Iterator[Chunk]:
    """At least one chunk, all with the same columns. Only a table with no rows gives an empty one."""
    require_working_polars()
    if not isinstance(source, str | os.PathLike):
        yield chunk_in_memory(source)
        return
    path, last, any_rows = Path(source).expanduser(), None, False
    try:
        with parts_of(path) as parts:
            for chunk in _joined(parts, expected):
                last, any_rows = chunk, any_rows or len(chunk) > 0
                if len(chunk):
                    yield chunk
    except UnicodeError:
        raise BlendError(f"{path} departs from its text encoding. Name one with --encoding.") from None
    except (*_DAMAGE, csv.Error, json.JSONDecodeError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0].rstrip(".") or "it is cut short"
        raise BlendError(f"Cannot read {path}: {reason}.") from None
    if any_rows:
        return
    if last is not None:
        yield replace(last, progress=1.0)
    elif expected.one_column:  # An empty list needs no header.
        yield Chunk(pl.DataFrame(schema={"id": pl.String}), str(path), "text", range(0))
    else:
        raise EmptyTableError(f"{path} is empty.")


def _joined(parts: list[Part], expected: Expected) -> Iterator[Chunk]:
    done, total = 0, sum(part.size for part in parts)
    names: list[str] = []
    for part in parts:
        for chunk in _read_part(part, expected):
            names = names or chunk.frame.columns
            if set(chunk.frame.columns) != set(names):
                both = f"{', '.join(chunk.frame.columns)}, but the parts before it have {', '.join(names)}"
                raise BlendError(f"{part.name} has the columns {both}. Give the path of one table.")
            progress = min((done + chunk.progress * part.size) / total, 1.0)
            yield replace(chunk, frame=chunk.frame[names], progress=progress, file=part.inner)
        done += part.size


def _read_part(part: Part, expected: Expected) -> Iterator[Chunk]:
    mark = part.start(4)
    if mark == b"PAR1":
        return read_parquet(part)
    if mark in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return read_workbook(part, expected)
    part = replace(part, encoding=expected.encoding or encoding_of(part, expected.usual_encoding))
    try:
        start = first_characters(part, 1000)
    except LookupError:
        raise BlendError(f"Unknown --encoding {part.encoding!r}. Give a name such as utf-8 or gbk.") from None
    if start.count("\0") > 100:
        raise BlendError(f"{part.name} is not a table in a known format, or it needs --encoding.")
    if re.match(r'\s*\{\s*"|\s*\[\s*\{', start):
        return read_json(part)
    rest = blocks(part)
    first = next(rest, Block("", 1.0))
    if len(start) < 1000 and start.strip() in ("", "[]"):
        return iter(())
    if banner := _MATRIX_MARKET.match(first.text):  # The header replaces the line of sizes.
        header = "\n" * banner[0].count("\n") + "user item rating"
        first = first._replace(text=header + first.text[banner.end() :])
    if is_netflix(first.text):
        return read_netflix(first, rest, part.name)
    return read_delimited(first, rest, part.name, expected)

"""Text with a separator between cells. Every cell stays text, so that `007` is never 7."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from base_models.core import BlendError
from blend.tables.chunk import Chunk, EmptyTableError
from blend.tables.formulas import unescaped
from blend.tables.header import HEAD_ROWS, Expected, filled, find_start, named_header
from blend.tables.names import distinct_names
from blend.tables.text import Block

MAX_COLUMNS = 50_000
_MAX_BLOCK_CELLS = 20_000_000
_UNUSED = "\x1f"
# In order of trust: a file with semicolons may hold decimal commas, and any file may hold spaces.
_SEPARATORS = ("::", "\t", ";", ",", "|", " ", _UNUSED)
_FORMATS = {"\t": "TSV", ";": "CSV with semicolons", ",": "CSV", " ": "text separated by spaces"}


@dataclass(frozen=True)
class Dialect:
    """How lines split into cells."""

    separator: str
    quoting: bool = True

    @property
    def _byte(self) -> str:
        return _UNUSED if self.separator == "::" else self.separator

    @property
    def _quote(self) -> str | None:
        return '"' if self.quoting and self.separator != "::" else None

    def head(self, lines: list[str], size: int = 50_000) -> list[list[str]]:
        """The cells of each line, read leniently."""
        return [next(self._reader(self._tidy(line[:size]), strict=False), []) for line in lines]

    def parse(self, block: Block, names: list[str], origin: str, line: int) -> tuple[Chunk, int]:
        """The rows of a block that starts at `line`, and the line after it."""
        text = self._tidy(block.text)
        if text.isspace():
            text, line = "", line + text.count("\n")
        if len(names) > 9 and (len(names) > MAX_COLUMNS or len(names) * text.count("\n") > _MAX_BLOCK_CELLS):
            raise BlendError(
                f"{origin} has {len(names):,} columns. The limit is {MAX_COLUMNS:,}, and most rows must "
                "reach the last one. Save it as user, item and rating."
            )
        schema = dict.fromkeys(names, pl.String)
        quoted = self._quote is not None and self._quote in text
        frame = None if quoted and f'{self._byte} "' in text else self._parse_fast(text, schema)
        try:
            if frame is None:
                frame = pl.DataFrame(list(self._rows(text, len(names), origin, line)), schema, orient="row")
        except BlendError:
            if not (quoted and self.separator == "\t" and self._lines_are_rows(text, len(names))):
                raise
        spans_lines = quoted and frame is not None and text.count("\n", 0, -1) >= len(frame)
        if frame is None or (spans_lines and (self._lines_are_rows(text, len(names)) or _holds_rows(frame))):
            return replace(self, quoting=False).parse(block, names, origin, line)
        if "'" in text and re.search(r"'\s*[-=+@\t\n]", text):
            frame = pl.DataFrame(list(map(unescaped, frame)))
        end = line + frame.height
        numbers: range | np.ndarray = range(line, end)
        if spans_lines:
            breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).to_series().to_numpy()
            numbers, end = np.arange(line, end) + breaks.cumsum(dtype=int) - breaks, end + int(breaks.sum())
        kind = _FORMATS.get(self.separator, f"text separated by {self.separator}")
        chunk = Chunk(frame, origin, kind, numbers, "line", progress=block.progress, typed=False)
        return chunk.without_blank_rows(), end

    def _lines_are_rows(self, text: str, width: int) -> bool:
        """Whether each line is a whole row, so that quotes are mere characters."""
        return width > 1 and all(row.count(self._byte) == width - 1 for row in text.split("\n") if row)

    def _tidy(self, text: str) -> str:
        if self.separator == "::":
            return text.replace("::", _UNUSED)
        if self.separator == " " and any(gap in "\n" + text for gap in ("  ", "\t", " \n", "\n ")):
            return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
        return text

    def _parse_fast(self, text: str, schema: dict[str, type[pl.String]]) -> pl.DataFrame | None:
        # The added header fixes the width, and keeps polars from taking a first id `x^2` for zlib's mark.
        header = self._byte.join(map(str, range(len(schema))))
        content = f"{header}\n{text}".encode()
        try:
            frame = pl.read_csv(content, infer_schema=False, separator=self._byte, quote_char=self._quote)
        except pl.exceptions.PolarsError:
            return None
        frame.columns = list(schema)
        return frame

    def _rows(self, text: str, width: int, origin: str, line: int) -> Iterator[list[str | None]]:
        """Read what polars will not, such as padding around quotes, or name the line at fault."""
        if self.separator != " ":
            text = re.sub(rf'(?m)(?<=[^"]") +(?={re.escape(self._byte)}|$)', "", text)
        reader = self._reader(text, strict=True)
        start = line
        try:
            for row in reader:
                if row and row[0].startswith("# ") and len(row) > width:
                    row = []
                if filled(row[width:]):
                    raise BlendError(
                        f"{origin}, line {start}: {len(row)} cells where the table has {width}: "
                        f"{self.separator.join(row)[:80]!r}. Put quotes around cells that hold the separator."
                    )
                yield [cell or None for cell in row[:width]] + [None] * (width - len(row))
                start = line + reader.line_num
        except csv.Error as error:
            raise BlendError(
                f"{origin}, line {start}: a quote is out of place or never closed ({error}). "
                'Inside a quoted cell, write a quote as "".'
            ) from None

    def _reader(self, text: str, strict: bool) -> Any:
        style: dict[str, Any] = {"delimiter": self._byte, "quotechar": self._quote, "skipinitialspace": True}
        return csv.reader(io.StringIO(text), strict=strict, **style)


def _holds_rows(frame: pl.DataFrame) -> bool:
    """Whether a cell has swallowed lines of tab-separated cells."""
    return any(cells.str.contains(r"\n.*\t.*\t").any() for cells in frame)


def read_delimited(first: Block, rest: Iterator[Block], origin: str, expected: Expected) -> Iterator[Chunk]:
    lines = list(islice(io.StringIO(first.text), HEAD_ROWS))
    dialect = _find_dialect(lines, expected)
    if max(map(len, rows := dialect.head(lines))) > 200:
        rows = dialect.head(lines, 1_000_000)
    if not any(map(filled, rows)):
        raise EmptyTableError(f"{origin} is empty.")
    start = find_start(rows, expected, origin)
    names = unescaped(pl.Series(start.names)).to_list()
    # R gives the column of row names no name, not even an empty one.
    labels = [row[0] for row in rows[start.skip :] if len(row) == len(names) + 1 and row[-1]]
    counted = labels == [str(number + 1) for number in range(max(len(labels), 20))]
    if len(set(labels)) == len(rows) - start.skip > 1 and (counted or lines[-1].startswith('"')):
        names = distinct_names(["", *names])
    body = first._replace(text=first.text[sum(map(len, lines[: start.skip])) :])
    line = start.skip + 1
    for block in chain([body], rest):
        chunk, line = dialect.parse(block, names, origin, line)
        yield replace(chunk, headed=start.headed)


def _find_dialect(lines: list[str], expected: Expected) -> Dialect:
    dialects = [Dialect(mark) for mark in _SEPARATORS if mark != " " or not expected.one_column]
    lines = [line for line in lines if line.strip()][:50]
    shares = {}
    for dialect in dialects:
        rows = dialect.head(lines)
        # Commas may be mere punctuation in a line that starts with, and is mostly cut by, bars.
        split = [len(row) > 1 and not ("|" in row[0] and "".join(row).count("|") >= len(row)) for row in rows]
        shares[dialect] = sum(split) / max(len(rows), 1)
        if dialect.separator != " " and named_header(rows, expected) is not None:
            return dialect
    enough = 0.8 * max(share for dialect, share in shares.items() if dialect.separator != " ")
    return next((dialect for dialect, share in shares.items() if share > max(enough, 0.5)), Dialect(_UNUSED))

"""Finding where a table starts among the first rows of a text file or a sheet."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import NamedTuple

from base_models.core import BlendError
from blend.tables.names import ROLES, distinct_names, plain, role_of

Row = Sequence[str]
HEAD_ROWS = 200

_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[\d.,:/ TZ+-]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Expected:
    """What the caller knows about a file."""

    names: frozenset[str] = frozenset()
    """Names from options or from an artifact, in their `plain` form."""
    header: bool = False
    """Whether there must be one."""
    one_column: bool = False
    """Whether a line may be a single cell, spaces and all."""
    encoding: str | None = None
    usual_encoding: str | None = None
    """The encoding of earlier files, for text that is not Unicode."""

    def knows(self, cell: str) -> bool:
        return len(cell) < 100 and (plain(cell) in self.names or role_of(cell) is not None)


class Start(NamedTuple):
    """The number of rows above the data, and the columns' names."""

    skip: int
    names: list[str]
    headed: bool


def is_value(cell: str) -> bool:
    return _NUMBER_OR_DATE.fullmatch(cell.strip()) is not None


def filled(row: Row) -> list[str]:
    return [cell for cell in row if cell.strip()]


def named_header(rows: Sequence[Row], expected: Expected) -> int | None:
    """The first row with two known names, unless data comes before it."""
    for position, row in enumerate(rows[:30]):
        cells = filled(row)
        if len({cell for cell in cells if expected.knows(cell)}) >= 2:
            below = next(filter(filled, rows[position + 1 :]), row)
            # A title such as "Movie ratings by user" is followed by the real header.
            if sum(map(expected.knows, below)) < 2 or below is row or any(map(is_value, below)):
                return position
        elif sum(map(is_value, cells)) >= max(2, len(cells) - 1):
            break
    return None


def find_start(rows: Sequence[Row], expected: Expected, origin: str) -> Start:
    """Pass over titles and comments, and tell a header from data. Some row must be filled."""
    position = named_header(rows, expected)
    if position is not None:
        skip = position + 1 + any(map(_is_rule, rows[position + 1 : position + 2]))
        return Start(skip, distinct_names(rows[position]), headed=True)
    usual = median_high(len(cells) for row in rows if (cells := filled(row)))
    position = next((n for n, row in enumerate(rows) if not _is_title(row, usual)), 0)
    first, body = rows[position], rows[position + 1 :]
    if not expected.header and _numbers_the_columns(first, body, origin):
        return Start(position + 1, distinct_names(first), headed=False)
    if expected.header or _is_header(first, body, expected):
        return Start(position + 1, distinct_names(first), headed=True)
    return Start(position, distinct_names([""] * max(map(len, rows[position:]))), headed=False)


def _is_title(row: Row, usual_width: int) -> bool:
    cells = filled(row)
    if not cells or cells[0].startswith("# "):
        return True
    if len(cells) == 1:
        return usual_width > 1 and not is_value(cells[0])
    return len(row) < usual_width and not any(map(is_value, cells))


def _is_rule(row: Row) -> bool:
    """Whether a row is only punctuation, like the dashes that SQL tools put under a header."""
    return bool(filled(row)) and not "".join(row).strip(string.punctuation + " ")


def _numbers_the_columns(first: Row, body: Sequence[Row], origin: str) -> bool:
    """Whether a row such as `0,1,2` stands in for names."""
    width, counting = len(first), [str(number) for number in range(len(first) + 1)]
    below = {row[-1].strip().removesuffix(".0") for row in body if row}
    if width < 2 or not body or list(first) != counting[:-1]:
        return width > 3 and len(body) > 9 and list(first) == counting[1:] and not below & {*counting[-4:]}
    # As data, such a row would hardly come first unless the rows are sorted by one of its ids.
    ordered = any(cell == name for cell, name in zip(body[0][:2], first, strict=False))
    if width < 4 and (len(body) < 10 or (ordered and first[-1] in below)):
        raise BlendError(
            f"The first row of {origin}, {','.join(first)}, could be a header or data. "
            f"Write a header such as {','.join(ROLES[:width])} in its place, or above it."
        )
    return True


def _is_header(first: Row, body: Sequence[Row], expected: Expected) -> bool:
    if first and (expected.knows(first[0]) or plain(first[0]) == "id"):
        return True
    if len(set(filled(first[1:]))) == len(first) - 1 > 2 and not first[0] and all(r and r[0] for r in body):
        return True  # Row labels have no name, and the other names may be numbers.
    if any(map(is_value, first)):
        return False
    columns = (filled([row[n] for row in body if n < len(row)]) for n, c in enumerate(first) if c.strip())
    return any(below and all(map(is_value, below)) for below in columns)

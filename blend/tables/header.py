"""Finding where a table starts among the first rows of a text file or a sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from blend.tables.names import distinct_names, plain, role_of

Row = Sequence[str]
HEAD_ROWS = 200

_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[\d.,:/ TZ+-]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Expected:
    """What the caller knows about the header."""

    names: frozenset[str] = frozenset()
    """Names from options or from an artifact, in their `plain` form."""
    header: bool = False
    """Whether there must be one."""
    one_column: bool = False
    """Whether a line may be a single cell, spaces and all."""

    def knows(self, cell: str) -> bool:
        return len(cell) < 100 and (plain(cell) in self.names or role_of(cell) is not None)


@dataclass(frozen=True)
class Start:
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


def find_start(rows: Sequence[Row], expected: Expected) -> Start:
    """Pass over titles and comments, and tell a header from data. Some row must be filled."""
    position = named_header(rows, expected)
    if position is not None:
        return Start(position + 1, distinct_names(rows[position]), headed=True)
    usual = median_high(len(cells) for row in rows if (cells := filled(row)))
    position = next((n for n, row in enumerate(rows) if not _is_title(row, usual)), 0)
    first, body = rows[position], rows[position + 1 :]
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


def _is_header(first: Row, body: Sequence[Row], expected: Expected) -> bool:
    if first and (expected.knows(first[0]) or plain(first[0]) == "id"):
        return True
    if any(map(is_value, first)):
        return False
    for position, name in enumerate(first):
        below = filled([row[position] for row in body if position < len(row)])
        if name.strip() and below and all(map(is_value, below)):
            return True
    return False

"""`Chunk`: what every format is read into."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from base_models.core import BlendError, Longs

Locate = Callable[[int], str]
"""Names the place of a row in a message, such as `ratings.csv, line 12`."""


class EmptyTableError(BlendError):
    """A file holds nothing, not even a header."""


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a table, which remember where they came from."""

    frame: pl.DataFrame
    origin: str
    format: str
    numbers: range | Longs
    """The line or row number of each row."""
    unit: str = "row"
    headed: bool = True
    progress: float = 1.0
    file: str = ""
    """The path within a folder or zip."""
    index: Any = None
    """The row labels of a pandas frame."""
    typed: bool = True
    """False if the format cannot tell the number 7 from the text "7"."""

    def __len__(self) -> int:
        return self.frame.height

    def locate(self, row: int) -> str:
        return f"{self.origin}, {self.unit} {self.numbers[row]}"

    def slice(self, start: int, length: int) -> Self:
        numbers = self.numbers[start : start + length]
        return replace(self, frame=self.frame.slice(start, length), numbers=numbers)

    def filter(self, keep: pl.Series) -> Self:
        if keep.all():
            return self
        old = self.numbers
        numbers = np.arange(old.start, old.stop) if isinstance(old, range) else old
        return replace(self, frame=self.frame.filter(keep), numbers=numbers[keep.to_numpy()])

    def without_blank_rows(self) -> Self:
        """Drop the rows of text that hold nothing, or only a `# comment`."""
        cells = self.frame.to_series()
        if not cells.has_nulls() and str(cells.min()) >= "$":  # Blanks and # sort before any ordinary cell.
            return self
        first, *others = (pl.nth(position) for position in range(self.frame.width))
        idle = first.is_null() | first.str.contains(r"^\s*$|^# ")
        empty = (other.str.strip_chars().fill_null("") == "" for other in others)
        return self.filter(self.frame.select(~pl.all_horizontal(idle, *empty)).to_series())


def first_true(mask: pl.Series) -> int:
    return int(mask.arg_true()[0])

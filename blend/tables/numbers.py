"""Numbers from text or from any numeric type."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from base_models.core.arrays import Doubles, Floats
from base_models.core.errors import BlendError
from blend.tables.chunk import Locate, first_true

_COMMA = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_LARGEST_RATING = 1e15  # Sums of squares must fit in float32.


def parse_numbers(cells: pl.Series, origin: str) -> Doubles:
    """A column of `read_table` as finite numbers. Anything else, or an empty cell, is refused."""

    def locate(row: int) -> str:
        place = f"line {row + 2}" if cells.dtype == pl.String else f"row {row + 1}"
        return f"{origin}, {place}"

    numbers = _checked(cells, locate, f"{cells.name!r} value" if cells.name else "value").astype(np.float64)
    if (empty := np.isnan(numbers)).any():
        raise BlendError(f"{locate(int(empty.argmax()))}: {cells.name!r} is empty, but needs a number.")
    return numbers


def parse_ratings(cells: pl.Series, locate: Locate) -> Floats:
    """Ratings, with NaN for an empty cell."""
    return _checked(cells, locate, "rating", _LARGEST_RATING).astype(np.float32)


def lenient_numbers(cells: pl.Series) -> pl.Series:
    """A numeric series with null for whatever is not a number. Padding and decimal commas are allowed."""
    if cells.dtype in (pl.Int64, pl.Float32, pl.Float64):
        return cells
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    text = cells.cast(pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    text = text.str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)
    # 1,250 may be a thousand and more, unless a cell such as 3,5 shows what the comma means.
    if (text.str.contains(_COMMA) & ~text.str.contains(_THOUSANDS)).any():
        text = text.str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def _checked(cells: pl.Series, locate: Locate, what: str, largest: float = np.inf) -> NDArray[Any]:
    """The numbers, with NaN for an empty cell and for no other."""
    values = lenient_numbers(cells).to_numpy()
    if not len(values) or -largest < float(values.min()) <= float(values.max()) < largest:
        return values
    given = cells.is_not_null()
    if cells.dtype in (pl.String, pl.Categorical):
        given &= cells.cast(pl.String).str.strip_chars() != ""
    wrong = given & pl.Series(~(np.abs(values.astype(np.float64)) < largest))
    if not wrong.any():
        return values
    row = first_true(wrong)
    problem = "is not a finite number. Correct it or remove the row"
    if np.isfinite(values[row]):
        problem = "is too large. Rescale the column"
    elif pl.Series([str(cells[row]).strip()]).str.contains(_THOUSANDS).item():
        problem = "could have a decimal comma or a thousands separator. Write it with a point, or neither"
    raise BlendError(f"{locate(row)}: the {what} {cells[row]!r} {problem}.")

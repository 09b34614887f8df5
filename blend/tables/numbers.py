"""Numbers from text or from any numeric type."""

import numpy as np
import polars as pl

from base_models.core import BlendError, Floats
from blend.tables.chunk import Locate, first_true

BLANKS = ["", "na", "n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-"]
_COMMA = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_LARGEST_RATING = 1e15  # Sums of squares must fit in float32.


def parse_ratings(cells: pl.Series, locate: Locate) -> Floats:
    """Ratings, with NaN for a blank cell and for no other."""
    values = lenient_numbers(cells).to_numpy()
    if not len(values) or -_LARGEST_RATING < float(values.min()) <= float(values.max()) < _LARGEST_RATING:
        return values.astype(np.float32)
    odd = np.flatnonzero(~(np.abs(values.astype(np.float64)) < _LARGEST_RATING))
    wrong = ~is_blank(cells.gather(odd))
    if not wrong.any():
        return values.astype(np.float32)
    row = int(odd[first_true(wrong)])
    problem = "is not a finite number. Correct it or remove the row"
    if np.isfinite(values[row]):
        problem = "is too large. Rescale the column"
    elif pl.Series([str(cells[row]).strip()]).str.contains(_THOUSANDS).item():
        problem = "could have a decimal comma or a thousands separator. Write it with a point, or neither"
    raise BlendError(f"{locate(row)}: the rating {cells[row]!r:.80} {problem}.")


def is_blank(cells: pl.Series) -> pl.Series:
    """Where a cell is empty, NaN, or a word for that such as `NA`."""
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return cells.cast(pl.String).fill_null("").str.strip_chars().str.to_lowercase().is_in(BLANKS)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null()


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

"""A leading apostrophe keeps a spreadsheet from running a cell of a text file as a formula."""

import polars as pl

_FORMULA = r"^'*([\t\r\n]|\s*[-=+@])"
# Programs join on numbers and plain ids, and neither can call anything.
_PLAIN = r"^'*\s*([-+@]|[-+][\d.,]+([eE][-+]?\d+)?|[-+@][-\w.]*[\p{L}_][-\w.]*) *$"


def without_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
    """The frame with its formulas escaped, in the header too, and whether it had any."""
    texts = [cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells for cells in frame]
    columns, changed = [pl.Series(frame.columns, dtype=pl.String), *texts], False
    for position, cells in enumerate(columns):
        # A formula that already follows apostrophes gains one too, so that `unescaped` restores every cell.
        if cells.dtype == pl.String and _may_have_formulas(cells) and (formulas := _formulas(cells)).any():
            columns[position], changed = ("'" + cells).zip_with(formulas, cells), True
    return pl.DataFrame(dict(zip(columns[0], columns[1:], strict=True))), changed


def unescaped(cells: pl.Series) -> pl.Series:
    return cells.str.strip_prefix("'").zip_with(_formulas(cells), cells)


def _may_have_formulas(cells: pl.Series) -> bool:
    """Not if all start with a digit, or all with a letter. That takes far less time to see than a pattern."""
    first, last = str(cells.min()), str(cells.max())
    return not ("0" <= first <= last < ":" or "A" <= first <= last < "{")


def _formulas(cells: pl.Series) -> pl.Series:
    starts = cells.str.contains(_FORMULA).fill_null(False)
    return starts & ~cells.str.contains(_PLAIN) if starts.any() else starts

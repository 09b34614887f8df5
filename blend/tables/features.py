"""From one column of attributes to numeric features."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from base_models.core import DAY, NO_TIME, BlendError, Doubles, Longs
from blend.tables.ids import canonical_ids
from blend.tables.numbers import BLANKS, lenient_numbers
from blend.tables.times import TimeReader

MAX_LEVELS = 128
TITLE_YEAR = r"\(((?:1[89]|20)\d\d)\)\s*$"
_LABEL_NAME = re.compile(r"(?i:(^|[\W_])(id|code)$|^zip|post(al)?.?code)|[a-z]I[Dd]$")


class Feature(NamedTuple):
    """One sparse column of the matrix."""

    name: str
    rows: Longs
    values: Doubles


def features_of(cells: pl.Series) -> Iterator[Feature]:
    """Nothing for a column that is constant, free text or links."""
    if isinstance(cells.dtype, pl.List | pl.Array):
        if not cells.dtype.inner.is_nested():
            yield from _of_lists(cells.cast(pl.List(cells.dtype.inner)))
        return
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        return
    text = cells.cast(pl.String).str.strip_chars()
    text = text.set(text.str.to_lowercase().is_in(BLANKS).fill_null(False), None)
    if not text.count() or _share(text.str.contains(r"^(https?://|www\.)")) > 0.5:
        return
    if (numbers := _as_numbers(text)) is not None:
        yield from _of_numbers(cells.name, numbers)
        if _may_be_codes(numbers):
            yield from _of_lists(text.str.split("|"))
    elif _share(text.str.contains(TITLE_YEAR)) > 0.5:
        yield from _of_numbers(f"{cells.name} year", text.str.extract(TITLE_YEAR).cast(pl.Float64).to_numpy())
    elif (years := _as_years(text)) is not None:
        yield from _of_numbers(f"{cells.name} year", years)
    else:
        yield from _of_lists(text.str.split("|"))


def _share(matches: pl.Series) -> float:
    return int(matches.sum()) / max(matches.count(), 1)


def _as_numbers(text: pl.Series) -> Doubles | None:
    """None for labels that only look like numbers, such as postal codes."""
    if _LABEL_NAME.search(text.name) or _share(text.str.contains(r"^0\d")) > 0.01:
        return None
    flags = text.str.to_lowercase().replace({"true": "1", "false": "0", "yes": "1", "no": "0"})
    numbers = lenient_numbers(flags).to_numpy()
    return numbers if np.isfinite(numbers).sum() >= 0.9 * text.count() else None


def _may_be_codes(numbers: Doubles) -> bool:
    """A few whole numbers, each on many rows, may stand for occupations as well as for amounts."""
    levels = np.unique(numbers[np.isfinite(numbers)])
    return 2 < len(levels) <= min(30, len(numbers) / 20) and not np.any(levels % 1)


def _as_years(text: pl.Series) -> Doubles | None:
    dates = text.set(~text.str.contains(r"\d.*\d[-/., ]|[-/. ]\d{4}").fill_null(False), None)
    if dates.count() < 0.9 * text.count() or _share(dates.str.contains(r"^[\d.]{0,7}$")) > 0.5:
        return None
    # Only the year matters, so either order of day and month will do.
    try:
        times = TimeReader(usual_order="day-first").read(dates)
    except BlendError:
        return None
    return np.where(times == NO_TIME, np.nan, times / (365.25 * DAY))


def _of_numbers(name: str, numbers: Doubles) -> Iterator[Feature]:
    rows = np.flatnonzero(np.isfinite(numbers))
    values = numbers[rows]
    if values.min() == values.max() and (values[0] != 1 or len(rows) == len(numbers)):
        return
    if np.isin(values, (0, 1)).all():
        yield _flag(name, rows[values == 1])
        return
    # asinh is linear among ordinary values and logarithmic far out, so one outlier cannot flatten the rest.
    distances = values - np.median(values)
    values = np.arcsinh(distances / (3 * np.median(np.abs(distances[distances != 0]))))
    values = np.clip(values, -3, 3)
    yield Feature(name, rows, np.clip((values - values.mean()) / values.std(), -4, 4))
    if len(numbers) - len(rows) >= _fewest(len(numbers)):
        yield _flag(f"{name} missing", np.flatnonzero(~np.isfinite(numbers)))


def _of_lists(lists: pl.Series) -> Iterator[Feature]:
    """A flag for each common label. A category is a list of one."""
    pairs = lists.to_frame("label").with_row_index("row").explode("label")
    pairs = pairs.with_columns(canonical_ids(pairs["label"].cast(pl.String))).drop_nulls().unique()
    levels = pairs.group_by("label").agg(pl.col("row").sort(), pl.len())
    common = levels.filter(pl.col("len") >= _fewest(len(lists)))
    if common["len"].sum() < len(pairs) / 10:  # Free text, in which a few cells happen to repeat.
        return
    common = common.filter(pl.col("len") < len(lists)).sort(-pl.col("len").cast(pl.Int64), "label")
    for label, rows in zip(common["label"].head(MAX_LEVELS), common["row"], strict=False):
        yield _flag(f"{lists.name}={label}", rows.to_numpy().astype(np.int64))


def _fewest(n_rows: int) -> int:
    """How many rows must share a label for anything to be learned about it."""
    return min(max(n_rows // 100, 2), 5)


def _flag(name: str, rows: Longs) -> Feature:
    return Feature(name, rows, np.ones(len(rows)))

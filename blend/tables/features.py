"""From one column of attributes to numeric features."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from base_models.core import DAY, NO_TIME, BlendError, Doubles, Longs
from blend.tables.ids import canonical_ids
from blend.tables.numbers import BLANKS, lenient_numbers
from blend.tables.times import TimeReader

MAX_LEVELS = 128
TITLE_YEAR = r"\(((?:1[89]|20)\d\d)\)\s*$"
_LABEL_NAME = re.compile(r"(?i:(^|[\W_])(id|code)$|^zip|post(al)?.?code)|[a-z]I[Dd]$")


Reading = Literal["numbers", "title year", "year", "labels"]


class Rule(NamedTuple):
    """How a feature is made from a column. It is kept, so that later rows get comparable numbers."""

    column: str
    reading: Reading
    label: str | None = None
    """What a flag marks: a label, or among numbers "1" or "missing"."""
    scale: Sequence[float] = ()
    """For an amount, its median and spread, and then the mean and deviation of the squashed values."""

    @property
    def name(self) -> str:
        if self.reading == "labels":
            return f"{self.column}={self.label}"
        return self.column + " year" * (self.reading != "numbers") + " missing" * (self.label == "missing")


class Feature(NamedTuple):
    """One sparse column of the matrix."""

    rule: Rule
    rows: Longs
    values: Doubles


def features_of(cells: pl.Series) -> Iterator[Feature]:
    """Nothing for a column that is constant, free text or links."""
    if isinstance(cells.dtype, pl.List | pl.Array):
        if not cells.dtype.inner.is_nested():
            yield from _of_labels(cells)
        return
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        return
    text = _as_text(cells)
    if not text.count() or _share(text.str.contains(r"^(https?://|www\.)")) > 0.5:
        return
    if _holds_numbers(text, numbers := _read(text, "numbers")):
        yield from _of_numbers(Rule(cells.name, "numbers"), numbers)
        if _may_be_codes(numbers):
            yield from _of_labels(cells)
    elif _share(text.str.contains(TITLE_YEAR)) > 0.5:
        yield from _of_numbers(Rule(cells.name, "title year"), _read(text, "title year"))
    elif (years := _as_years(text)) is not None:
        yield from _of_numbers(Rule(cells.name, "year"), years)
    else:
        yield from _of_labels(cells)


def features_by(rules: Sequence[Rule], columns: Mapping[str, pl.Series]) -> list[Feature]:
    """The features that `rules` made of an earlier table, for the rows of a later one."""

    @cache
    def labelled(column: str) -> dict[str, list[int]]:
        return dict(_labels(columns[column]).group_by("label").agg(pl.col("row").sort()).rows())

    return [
        _flag(rule, np.array(labelled(rule.column).get(str(rule.label), []), np.int64))
        if rule.reading == "labels"
        else _numeric(rule, _read(_as_text(columns[rule.column]), rule.reading))
        for rule in rules
    ]


def _as_text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String).str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(BLANKS).fill_null(False), None)


def _read(text: pl.Series, reading: Reading) -> Doubles:
    if reading == "title year":
        return text.str.extract(TITLE_YEAR).cast(pl.Float64).to_numpy()
    if reading == "year":
        # Only the year matters, so either order of day and month will do.
        times = TimeReader(usual_order="day-first").read(_dates(text))
        return np.where(times == NO_TIME, np.nan, times / (365.25 * DAY))
    flags = text.str.to_lowercase().replace({"true": "1", "false": "0", "yes": "1", "no": "0"})
    return lenient_numbers(flags).to_numpy()


def _share(matches: pl.Series) -> float:
    return int(matches.sum()) / max(matches.count(), 1)


def _holds_numbers(text: pl.Series, numbers: Doubles) -> bool:
    """False for labels that only look like numbers, such as postal codes."""
    if _LABEL_NAME.search(text.name) or _share(text.str.contains(r"^0\d")) > 0.01:
        return False
    return bool(np.isfinite(numbers).sum() >= 0.9 * text.count())


def _may_be_codes(numbers: Doubles) -> bool:
    """A few whole numbers, each on many rows, may stand for occupations as well as for amounts."""
    levels = np.unique(numbers[np.isfinite(numbers)])
    return 2 < len(levels) <= min(30, len(numbers) / 20) and not np.any(levels % 1)


def _dates(text: pl.Series) -> pl.Series:
    return text.set(~text.str.contains(r"\d.*\d[-/., ]|[-/. ]\d{4}").fill_null(False), None)


def _as_years(text: pl.Series) -> Doubles | None:
    dates = _dates(text)
    if dates.count() < 0.9 * text.count() or _share(dates.str.contains(r"^[\d.]{0,7}$")) > 0.5:
        return None
    try:
        return _read(text, "year")
    except BlendError:
        return None


def _of_numbers(rule: Rule, numbers: Doubles) -> Iterator[Feature]:
    values = numbers[np.isfinite(numbers)]
    if values.min() == values.max() and (values[0] != 1 or len(values) == len(numbers)):
        return
    if np.isin(values, (0, 1)).all():
        yield _numeric(rule._replace(label="1"), numbers)
        return
    distances = values - (median := float(np.median(values)))
    squashed = _squashed(distances, spread := 3 * float(np.median(np.abs(distances[distances != 0]))))
    yield _numeric(
        rule._replace(scale=[median, spread, float(squashed.mean()), float(squashed.std())]), numbers
    )
    if len(numbers) - len(values) >= _fewest(len(numbers)):
        yield _numeric(rule._replace(label="missing"), numbers)


def _numeric(rule: Rule, numbers: Doubles) -> Feature:
    if rule.label:
        return _flag(rule, np.flatnonzero(numbers == 1 if rule.label == "1" else ~np.isfinite(numbers)))
    (median, spread, mean, deviation), rows = rule.scale, np.flatnonzero(np.isfinite(numbers))
    return Feature(rule, rows, np.clip((_squashed(numbers[rows] - median, spread) - mean) / deviation, -4, 4))


def _squashed(distances: Doubles, spread: float) -> Doubles:
    """asinh is linear near 0 and logarithmic far out, so one outlier cannot flatten the rest."""
    return np.clip(np.arcsinh(distances / spread), -3, 3)


def _labels(cells: pl.Series) -> pl.DataFrame:
    """Each `row` with each of its `label`s. A category is a list of one."""
    if isinstance(cells.dtype, pl.List | pl.Array):
        lists = cells.cast(pl.List(cells.dtype.inner))
    else:
        lists = _as_text(cells).str.split("|")
    pairs = lists.to_frame("label").with_row_index("row").explode("label")
    return pairs.with_columns(canonical_ids(pairs["label"].cast(pl.String))).drop_nulls().unique()


def _of_labels(cells: pl.Series) -> Iterator[Feature]:
    """A flag for each common label."""
    pairs = _labels(cells)
    levels = pairs.group_by("label").agg(pl.col("row").sort(), pl.len())
    common = levels.filter(pl.col("len") >= _fewest(len(cells)))
    if common["len"].sum() < len(pairs) / 10:  # Free text, in which a few cells happen to repeat.
        return
    common = common.filter(pl.col("len") < len(cells)).sort(-pl.col("len").cast(pl.Int64), "label")
    for label, rows in zip(common["label"].head(MAX_LEVELS), common["row"], strict=False):
        yield _flag(Rule(cells.name, "labels", label), rows.to_numpy().astype(np.int64))


def _fewest(n_rows: int) -> int:
    """How many rows must share a label for anything to be learned about it."""
    return min(max(n_rows // 100, 2), 5)


def _flag(rule: Rule, rows: Longs) -> Feature:
    return Feature(rule, rows, np.ones(len(rows)))

"""From any source to `Ratings`."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from base_models.core import NO_TIME, BlendError, Floats, Pairs, Ratings, require_memory
from blend.tables.chunk import Chunk, EmptyTableError
from blend.tables.coding import IdCoder
from blend.tables.columns import AUTOMATIC, Columns
from blend.tables.frames import to_series
from blend.tables.names import ROLES
from blend.tables.numbers import parse_ratings
from blend.tables.rating_values import check_rating_values
from blend.tables.reader import Reader
from blend.tables.sources import Source
from blend.tables.times import FIRST_LIKELY_TIME
from blend.tables.vocabulary import Vocabulary

MAX_RATINGS = 2**31 - 1
_BYTES_PER_RATING = 62  # The columns as read, sorted, and without repeats.
_CHUNK_ROWS = 1 << 21
_FILES_NAMED = 10
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, eq=False)
class RatingTable:
    """Ratings on their own scale, their ids, and what was understood in reading them."""

    ratings: Ratings
    users: Vocabulary
    items: Vocabulary
    columns: Columns
    format: str
    duplicates: int
    skipped: int
    files: tuple[str, ...] = ()
    """The files that were read, if the source is a folder or a zip."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        ratings, span = self.ratings, self.ratings.time_span
        if span and self.columns.ordinal_time and span[1] < FIRST_LIKELY_TIME:
            span = None
        return {
            "ratings": len(ratings),
            "users": int(np.count_nonzero(ratings.user_counts)),
            "items": int(np.count_nonzero(ratings.item_counts)),
            "format": self.format,
            "columns": asdict(self.columns),
            "files": list(self.files[:_FILES_NAMED]),
            "more_files": max(len(self.files) - _FILES_NAMED, 0),
            "scale": [float(str(end(ratings.values))) for end in (np.min, np.max)] if len(ratings) else None,
            "duplicates": self.duplicates,
            "skipped": self.skipped,
            "undated": int(np.count_nonzero(ratings.times == NO_TIME)),
            "time_span": span and [(_EPOCH + timedelta(seconds=seconds)).isoformat() for seconds in span],
        }

    def describe(self) -> str:
        """Two lines for people: what was found, and how it was read."""
        facts, span = self.summary, self.summary["time_span"]
        if not len(self.ratings):
            return f"No ratings; {self.skipped:,} empty or unrated rows skipped."
        found = "{ratings:,} ratings from {scale[0]:g} to {scale[1]:g} by {users:,} users of {items:,} items"
        dates = f"{span[0][:10]} to {span[1][:10]}" if span else "no dates"
        dates += " but an order" * (self.columns.ordinal_time and not span)
        columns = [f"{role} = {'column ' * n.isdecimal()}{n}" for role, n in self.columns.given().items()]
        markers = "".join(f" or {marker:g}" for marker in self.columns.markers)
        counts = {
            "repeated pairs dropped (the newest stays)": self.duplicates,
            f"empty ratings{markers} skipped": self.skipped,
            "undated rows": facts["undated"] if span else 0,
        }
        notes = "".join(f"; {what}: {count:,}" for what, count in counts.items() if count)
        order = f" ({self.columns.date_order})" if self.columns.date_order else ""
        files = f" from {', '.join(facts['files'])}" if self.files else ""
        files += f" and {facts['more_files']:,} more" if facts["more_files"] else ""
        how = f"Read as {self.format}{files}: {', '.join(columns)}{order}"
        return f"{found.format(**facts)}, {dates}{notes}.\n{how}."


def read_ratings(
    source: Source,
    columns: Columns = AUTOMATIC,
    *,
    y: ArrayLike | None = None,
    remembered: Columns | None = None,
    users: Vocabulary | None = None,
    items: Vocabulary | None = None,
    trained: Floats | None = None,
    allow_empty: bool = False,
) -> RatingTable:
    """Read, check and code a table of ratings.

    Args:
        source: The path of a file, folder or zip, or a table in memory.
        columns: How to read it.
        y: The ratings, if the table holds only user, item and perhaps time.
        remembered: The `columns` of an earlier table, which apply where they fit this one.
        users: Known users, which keep their codes. New ones get the next codes.
        items: Known items, likewise.
        trained: A sample of the ratings that a blend has learned. The values must fit its scale.
        allow_empty: Whether a table with no ratings is acceptable.

    Returns:
        The ratings, their ids, and what was understood.

    Raises:
        BlendError: If the table is damaged, too large or open to two readings, or a value is no rating.
    """
    remembered = remembered or AUTOMATIC
    try:
        reader = Reader(source, columns, remembered, need_rating=y is None, ordered=y is not None)
    except EmptyTableError:
        if not allow_empty:
            raise
        reader = Reader(pl.DataFrame(schema=ROLES[:3]), AUTOMATIC, remembered, need_rating=True)
    _check_size(reader.first)
    target = None if y is None else _target(y)
    user_coder, item_coder = IdCoder("user"), IdCoder("item")
    values, times = bytearray(), bytearray()  # These grow in place, with no second copy in memory.
    files: dict[str, None] = {}
    n_rows = n_kept = 0
    for chunk in reader.chunks(_CHUNK_ROWS):
        start, n_rows = n_rows, n_rows + len(chunk)
        files[chunk.file] = None
        if target is not None and n_rows > len(target):
            continue
        rated = reader.ratings(chunk, None if target is None else target[start:n_rows])
        if (empty := np.isnan(rated)).any():
            chunk, rated = chunk.filter(to_series(~empty)), rated[~empty]
        n_kept += len(chunk)
        values += rated.data
        times += reader.times(chunk).data
        user_coder.add(reader.cells(chunk, "user"), chunk.locate)
        item_coder.add(reader.cells(chunk, "item"), chunk.locate)
    if target is not None and len(target) != n_rows:
        raise BlendError(f"X has {n_rows:,} rows but y has {len(target):,}.")
    if not n_kept and not allow_empty:
        raise BlendError(f"There are no ratings in {reader.first.origin}{': all are empty' * (n_rows > 0)}.")
    rated = np.frombuffer(values, np.float32)
    check_rating_values(rated, reader.columns, reader.first.origin if y is None else "y", trained)
    users, user_codes = user_coder.finish(users)
    items, item_codes = item_coder.finish(items)
    pairs = Pairs.of(user_codes, item_codes, np.frombuffer(times, np.int64))
    ratings = Ratings.build(pairs, rated, len(users), len(items))
    counts, read = (n_kept - len(ratings), n_rows - n_kept), tuple(filter(None, files))
    return RatingTable(ratings, users, items, reader.columns, reader.first.format, *counts, read)


def _target(y: Any) -> Floats:
    if len(getattr(y, "shape", "1")) != 1:
        y = np.asarray(y)
        if y.shape[1:] != (1,):
            raise BlendError(f"y must be one column of ratings, but its shape is {y.shape}.")
        y = y[:, 0]
    return parse_ratings(to_series(y), lambda row: f"y, row {row}")


def _check_size(first: Chunk) -> None:
    """Refuse at the first chunk what the whole table would turn out to be."""
    expected = int(len(first) / first.progress) if len(first) else 0
    if expected > MAX_RATINGS:
        raise BlendError(f"{first.origin} has about {expected:,} rows; the limit is {MAX_RATINGS:,}.")
    if expected > _CHUNK_ROWS:
        require_memory(expected * _BYTES_PER_RATING, f"Reading about {expected:,} rows from {first.origin}")

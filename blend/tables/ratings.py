"""From any source to `Ratings`."""

from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from base_models import Events
from base_models.core import NO_TIME, BlendError, Floats, Mask, Pairs, Ratings, require_memory
from blend.tables.chunk import Chunk, EmptyTableError
from blend.tables.coding import IdCoder
from blend.tables.columns import AUTOMATIC, NO_COLUMN, Columns
from blend.tables.frames import to_series
from blend.tables.ids import canonical_ids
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
    events: Events | None = None
    """The rows that were asked for as events, if there are any. Their codes may go past the ratings'."""
    typed: bool = True
    """False for a text file."""

    @property
    def rows(self) -> Ratings:
        """Every pair as an event, if that is how they were read, and otherwise the ratings."""
        return self.events if self.events and not self._only_unrated else self.ratings

    @cached_property
    def _only_unrated(self) -> bool:
        return bool(len(self.ratings) and self.events and np.isnan(self.events.values).all())

    @cached_property
    def summary(self) -> dict[str, Any]:
        ratings, rows, span = self.ratings, self.rows, self.rows.time_span
        if span and self.columns.ordinal_time and span[1] < FIRST_LIKELY_TIME:
            span = None
        return {
            "ratings": len(ratings),
            "events": None if rows is ratings else len(rows),
            "users": int(np.count_nonzero(rows.user_counts)),
            "items": int(np.count_nonzero(rows.item_counts)),
            "format": self.format,
            "columns": asdict(self.columns),
            "files": list(self.files[:_FILES_NAMED]),
            "more_files": max(len(self.files) - _FILES_NAMED, 0),
            "scale": [float(str(end(ratings.values))) for end in (np.min, np.max)] if len(ratings) else None,
            "duplicates": self.duplicates,
            "skipped": self.skipped,
            "undated": int(np.count_nonzero(rows.times == NO_TIME)),
            "time_span": span and [(_EPOCH + timedelta(seconds=seconds)).isoformat() for seconds in span],
        }

    def without_users(self, ids: pl.Series) -> "RatingTable":
        """The table as if it had no row of these users. The codes after theirs move up."""
        users, kept = self.users.without(ids)
        if len(users) == len(self.users):
            return self
        ratings = self.ratings.of_users(kept[kept < self.ratings.n_users])
        return replace(
            self, ratings=ratings, users=users, events=(self.events and self.events.of_users(kept)) or None
        )

    def describe(self) -> str:
        """Two lines for people: what was found, and how it was read."""
        facts, span = self.summary, self.summary["time_span"]
        if not len(self.rows):
            return f"No ratings; {self.skipped:,} empty or unrated rows skipped."
        rated = "{ratings:,} ratings from {scale[0]:g} to {scale[1]:g}" if len(self.ratings) else "no ratings"
        found = ("{events:,} events with " if facts["events"] else "") + rated
        found += " by {users:,} users of {items:,} items"
        dates = f"{span[0][:10]} to {span[1][:10]}" if span else "no dates"
        dates += " but an order" * (self.columns.ordinal_time and not span)
        columns = [f"{role} = {'column ' * n.isdecimal()}{n}" for role, n in self.columns.given().items()]
        markers = "".join(f" or {marker:g}" for marker in self.columns.markers)
        counts = {
            "repeated pairs dropped (the newest stays)": self.duplicates,
            f"empty ratings{markers} {'kept as events' if self.events else 'skipped'}": self.skipped,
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
    events: Literal["unrated", "all"] | None = None,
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
        events: Also keep the "unrated" rows, or "all" rows, as events. The table then needs no rating column,
            and in training one constant value counts as none.

    Returns:
        The ratings, their ids, and what was understood.

    Raises:
        BlendError: If the table is damaged, too large or open to two readings, or a value is no rating.
    """
    remembered = remembered or AUTOMATIC
    try:
        reader = Reader(
            source, columns, remembered, y is None and (None if events else True), ordered=y is not None
        )
    except EmptyTableError:
        if not allow_empty:
            raise
        reader = Reader(pl.DataFrame(schema=ROLES[:3]), AUTOMATIC, remembered, need_rating=True)
    _check_size(reader.first)
    target = None if y is None else _target(y)
    rated, unrated = _Rows(), _Rows()
    files: dict[str, None] = {}
    n_rows = 0
    for chunk in reader.chunks(_CHUNK_ROWS):
        start, n_rows = n_rows, n_rows + len(chunk)
        files[chunk.file] = None
        if target is not None and n_rows > len(target):
            continue
        values = reader.ratings(chunk, None if target is None else target[start:n_rows])
        rated.add(reader, chunk, values, ~(empty := np.isnan(values)))
        if events and empty.any() and not reader.is_matrix:
            if "rating" in reader.names:  # A row that is also missing an id says nothing.
                for role in ROLES[:2]:
                    empty &= canonical_ids(reader.cells(chunk, role)).is_not_null().to_numpy()
            unrated.add(reader, chunk, values, empty)
    if target is not None and len(target) != n_rows:
        raise BlendError(f"X has {n_rows:,} rows but y has {len(target):,}.")
    if not (len(rated) or len(unrated) or allow_empty):
        raise BlendError(f"There are no ratings in {reader.first.origin}{': all are empty' * (n_rows > 0)}.")

    values, found = np.frombuffer(rated.values, np.float32), reader.columns
    if constant := bool(events and trained is None and (not len(values) or values.min() == values.max())):
        values[:], found = np.nan, replace(found, rating=NO_COLUMN)
    else:
        check_rating_values(values, found, reader.first.origin if y is None else "y", trained)
    users, items, pairs = rated.finish(users, items)
    n_rated = 0 if constant else len(pairs)
    ratings = Ratings.build(pairs.take(slice(n_rated)), values[:n_rated], len(users), len(items))
    # Ids with no rating are coded last, so that they change nothing for the rating models.
    all_users, all_items, others = unrated.finish(users, items)
    # Where the table lists every pair, a row with no rating is only a gap in the grid.
    if n_rated and trained is None and n_rows == (len(all_users) - 1) * (len(all_items) - 1):
        others = others.take(slice(0))
    else:
        users, items = all_users, all_items
    n_kept = len(pairs) * (constant or events == "all")
    joined = Pairs(*(np.r_[getattr(pairs, name)[:n_kept], getattr(others, name)] for name in vars(pairs)))
    values = np.r_[values[:n_kept], np.full(len(others), np.nan, np.float32)]
    kept = Events.build(joined, values, len(users), len(items)) if len(joined) else None
    counts = n_rated - len(ratings), 0 if constant else n_rows - n_rated
    return RatingTable(
        ratings,
        users,
        items,
        found,
        reader.first.format,
        *counts,
        tuple(filter(None, files)),
        kept,
        reader.first.typed,
    )


class _Rows:
    """Columns that grow in place, with no second copy in memory."""

    def __init__(self) -> None:
        self.values, self._times = bytearray(), bytearray()
        self._users, self._items = IdCoder("user"), IdCoder("item")

    def __len__(self) -> int:
        return len(self.values) // 4

    def add(self, reader: Reader, chunk: Chunk, values: Floats, keep: Mask) -> None:
        if not keep.all():
            chunk, values = chunk.filter(to_series(keep)), values[keep]
        self.values += values.data
        self._times += reader.times(chunk).data
        self._users.add(reader.cells(chunk, "user"), chunk.locate, chunk.typed)
        self._items.add(reader.cells(chunk, "item"), chunk.locate, chunk.typed)

    def finish(
        self, users: Vocabulary | None, items: Vocabulary | None
    ) -> tuple[Vocabulary, Vocabulary, Pairs]:
        """The vocabularies, extended by these rows' ids, and the rows' codes."""
        (users, user_codes), (items, item_codes) = self._users.finish(users), self._items.finish(items)
        return users, items, Pairs.of(user_codes, item_codes, np.frombuffer(self._times, np.int64))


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

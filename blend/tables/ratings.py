"""From any source to `Ratings`."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from base_models.core.arrays import Floats
from base_models.core.errors import BlendError
from base_models.core.memory import require_memory
from base_models.core.ratings import NO_TIME, Pairs, Ratings
from blend.tables.chunk import Chunk
from blend.tables.coding import IdCoder
from blend.tables.columns import AUTOMATIC, Columns
from blend.tables.frames import to_series
from blend.tables.growing import GrowingArray
from blend.tables.numbers import parse_ratings
from blend.tables.reader import Reader
from blend.tables.sources import Source
from blend.tables.vocabulary import Vocabulary

MAX_RATINGS = 2**31 - 1
_BYTES_PER_RATING = 62  # The columns as read, sorted, and without repeats.
_CHUNK_ROWS = 1 << 21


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

    @cached_property
    def summary(self) -> dict[str, Any]:
        ratings, span = self.ratings, self.ratings.time_span
        return {
            "ratings": len(ratings),
            "users": int(np.count_nonzero(ratings.user_counts)),
            "items": int(np.count_nonzero(ratings.item_counts)),
            "format": self.format,
            "columns": asdict(self.columns),
            "scale": [float(str(ratings.values.min())), float(str(ratings.values.max()))],
            "duplicates": self.duplicates,
            "skipped": self.skipped,
            "undated": int(np.count_nonzero(ratings.times == NO_TIME)),
            "time_span": span and [_iso(seconds) for seconds in span],
        }

    def describe(self) -> str:
        """Two lines for people: what was found, and how it was read."""
        facts, span = self.summary, self.summary["time_span"]
        found = "{ratings:,} ratings from {scale[0]:g} to {scale[1]:g} by {users:,} users of {items:,} items"
        dates = f"{span[0][:10]} to {span[1][:10]}" if span else "no dates"
        columns = [
            f"{role} = {'column ' * name.isdecimal()}{name}" for role, name in self.columns.given().items()
        ]
        counts = {
            "repeated pairs dropped (the newest stays)": self.duplicates,
            "empty ratings skipped": self.skipped,
            "undated rows": facts["undated"] if span else 0,
        }
        notes = "".join(f"; {what}: {count:,}" for what, count in counts.items() if count)
        order = f" ({self.columns.date_order})" if self.columns.date_order else ""
        return (
            f"{found.format(**facts)}, {dates}{notes}.\nRead as {self.format}: {', '.join(columns)}{order}."
        )


def read_ratings(
    source: Source,
    columns: Columns = AUTOMATIC,
    *,
    y: ArrayLike | None = None,
    remembered: Columns | None = None,
    users: Vocabulary | None = None,
    items: Vocabulary | None = None,
) -> RatingTable:
    """Read, check and code a table of ratings.

    With `y`, the table holds user, item and perhaps time. `users` and `items` are extended with new ids.
    """
    reader = Reader(source, columns, remembered, need_rating=y is None, ordered=y is not None)
    _check_size(reader.first)
    target = None if y is None else _target(y)
    user_coder, item_coder = IdCoder("user"), IdCoder("item")
    values, times = GrowingArray(), GrowingArray()
    n_rows = n_kept = 0

    for chunk in reader.chunks(_CHUNK_ROWS):
        start, n_rows = n_rows, n_rows + len(chunk)

        if target is not None and n_rows > len(target):
            continue
        rated = reader.ratings(chunk) if target is None else target[start:n_rows]
        if (empty := np.isnan(rated)).any():
            chunk, rated = chunk.filter(to_series(~empty)), rated[~empty]
        n_kept += len(chunk)
        values.append(rated)
        times.append(reader.times(chunk))
        user_coder.add(reader.cells(chunk, "user"), chunk.locate)
        item_coder.add(reader.cells(chunk, "item"), chunk.locate)
    if target is not None and len(target) != n_rows:
        raise BlendError(f"X has {n_rows:,} rows but y has {len(target):,}.")
    if not n_kept:
        raise BlendError(f"There are no ratings in {reader.first.origin}{': all are empty' * (n_rows > 0)}.")
    users, user_codes = user_coder.finish(users)
    items, item_codes = item_coder.finish(items)
    pairs = Pairs.of(user_codes, item_codes, times.array)
    ratings = Ratings.build(pairs, values.array, len(users), len(items))
    repeats, skipped = n_kept - len(ratings), n_rows - n_kept
    return RatingTable(ratings, users, items, reader.columns, reader.first.format, repeats, skipped)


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
        raise BlendError(
            f"There are about {expected:,} rows in {first.origin}; the limit is {MAX_RATINGS:,}."
        )
    if expected > _CHUNK_ROWS:
        require_memory(expected * _BYTES_PER_RATING, f"Reading about {expected:,} rows from {first.origin}")


def _iso(seconds: int) -> str:
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)).isoformat()

"""Keys of one or more columns, by which rows of different files are joined."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from base_models.core import BlendError, Codes, Longs, allocating_kernel
from blend.outside.files import PredictionFile
from blend.tables import Vocabulary


class Keys:
    """A table's distinct keys, numbered in an order that depends on neither its row order nor its types."""

    def __init__(self, columns: Sequence[pl.Series], origin: str) -> None:
        self.origin = origin
        self._names = [column.name for column in columns]
        self._vocabularies = [Vocabulary(column) for column in columns]
        codes = self.encode(columns)
        for name, own in zip(self._names, codes, strict=True):
            if not own.all():
                raise BlendError(
                    f"{origin}: the key {name!r} is empty in row {own.argmin() + 1}. Fill it in."
                )
        # Numbering afresh after each column keeps the numbers small, however many columns there are.
        self._levels: list[Longs] = []
        numbers = np.zeros(len(columns[0]), np.int64)
        for vocabulary, own in zip(self._vocabularies, codes, strict=True):
            level, numbers = np.unique(numbers * len(vocabulary) + own, return_inverse=True)
            self._levels.append(level)
        _require_distinct(numbers, columns, origin)
        self.order = np.argsort(numbers).astype(np.int32)
        """The table's row of each key."""
        self.codes = [own[self.order] for own in codes]
        self._recent = columns, self.order

    def __len__(self) -> int:
        return len(self.order)

    def encode(self, columns: Sequence[pl.Series]) -> list[Codes]:
        return [known.encode(column) for known, column in zip(self._vocabularies, columns, strict=True)]

    def columns(self) -> list[pl.Series]:
        parts = zip(self._names, self._vocabularies, self.codes, strict=True)
        return [vocabulary.decode(codes).alias(name) for name, vocabulary, codes in parts]

    def find(self, columns: Sequence[pl.Series]) -> Longs:
        """The number of each row's key, or -1."""
        first, *others = self.encode(columns)
        numbers = np.subtract(first, 1, dtype=np.int64)  # The first column's codes count from 1.
        for vocabulary, level, own in zip(self._vocabularies[1:], self._levels[1:], others, strict=True):
            wanted = numbers * len(vocabulary) + own
            places = pl.Series(level).search_sorted(pl.Series(wanted)).to_numpy().clip(max=len(level) - 1)
            numbers = np.where(level[places] == wanted, places.astype(np.int64), -1)
        return numbers

    def rows_of(self, file: PredictionFile) -> Codes:
        """The row of each key in `file`. One with no key must have this table's rows, in their order."""
        if file.keys:
            return self.rows_in(file.keys, file.origin)
        if len(file) != len(self):
            raise BlendError(
                f"{file.origin} has {len(file):,} rows, but {self.origin} has {len(self):,}, so they "
                "cannot be paired by row."
            )
        return self.order

    def rows_in(self, columns: Sequence[pl.Series], origin: str) -> Codes:
        """The row of each key in another table, which must have each once. Its other rows are left out."""
        recent, rows = self._recent
        if all(a.dtype == b.dtype and a.equals(b) for a, b in zip(columns, recent, strict=True)):
            return rows
        numbers = self.find(columns)
        rows, repeats = _rows_by_number(numbers, len(self))
        if repeats:
            _require_distinct(numbers, columns, origin)
        if len(missing := np.flatnonzero(rows < 0)):
            raise BlendError(
                f"{origin} lacks {len(missing):,} of the {len(self):,} keys of {self.origin}, such as "
                f"{describe_key(self.columns(), missing[0])}. Every file needs a prediction for every key."
            )
        self._recent = columns, rows
        return rows


def describe_key(columns: Sequence[pl.Series], row: int | np.integer) -> str:
    return ", ".join(f"{column.name}={column[int(row)]}" for column in columns)


def _require_distinct(numbers: Longs, columns: Sequence[pl.Series], origin: str) -> None:
    repeated = np.flatnonzero(np.bincount(numbers + 1)[1:] > 1)
    if len(repeated):
        example = describe_key(columns, np.argmax(numbers == repeated[0]))
        raise BlendError(
            f"{origin} repeats {len(repeated):,} key(s), such as {example}. Keep one row for each."
        )


@allocating_kernel
def _rows_by_number(numbers: Longs, n_keys: int) -> tuple[Codes, bool]:
    """The row at which each number stands, or -1, and whether any stands twice."""
    rows, n_found = np.full(n_keys, -1, np.int32), 0
    for row, number in enumerate(numbers):
        if number >= 0:
            rows[number] = row
            n_found += 1
    return rows, bool(n_found > np.count_nonzero(rows >= 0))

"""Keys of one or more columns, by which rows of different files are joined."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from base_models.core import BlendError, Codes, Longs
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
        self.order = np.argsort(numbers)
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
        numbers = np.zeros(len(columns[0]), np.int64)
        for vocabulary, level, own in zip(
            self._vocabularies, self._levels, self.encode(columns), strict=True
        ):
            wanted = numbers * len(vocabulary) + own
            if level is self._levels[0]:
                numbers = wanted - 1  # The first column's codes are its numbers, less the unknown one.
                continue
            places = pl.Series(level).search_sorted(pl.Series(wanted)).to_numpy().clip(max=len(level) - 1)
            numbers = np.where(level[places] == wanted, places.astype(np.int64), -1)
        return numbers

    def rows_of(self, file: PredictionFile) -> Longs:
        """The row of each key in `file`. One with no key must have this table's rows, in their order."""
        if file.keys:
            return self.rows_in(file.keys, file.origin)
        if len(file) != len(self):
            raise BlendError(
                f"{file.origin} has {len(file):,} rows, but {self.origin} has {len(self):,}, so they "
                "cannot be paired by row."
            )
        return self.order

    def rows_in(self, columns: Sequence[pl.Series], origin: str) -> Longs:
        """The row of each key in another table, which must have each once. Its other rows are left out."""
        recent, rows = self._recent
        if all(a.dtype == b.dtype and a.equals(b) for a, b in zip(columns, recent, strict=True)):
            return rows
        numbers = self.find(columns)
        _require_distinct(numbers, columns, origin)
        rows = np.full(len(self) + 1, -1)
        rows[numbers] = np.arange(len(numbers))
        rows = rows[:-1]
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

"""Coding a long column of ids while it streams past, keeping only the distinct ones as text."""

import numpy as np
import polars as pl

from base_models.core import BlendError, Codes
from blend.tables.chunk import Locate, first_true
from blend.tables.ids import as_integers, as_text, canonical_ids, without_point
from blend.tables.vocabulary import Vocabulary

_SMALL = 1 << 24
# A spreadsheet's 9.78E+12 merges different ids; a line break is the mark of a stray quote.
_DAMAGED = r"^\d(\.\d+)?[eE]\+\d+$|\n"


class IdCoder:
    """Collects a provisional code for each row, and makes them final once all ids are known.

    A small integer is its own provisional code. Any other id is numbered by polars, from -1 downwards.
    """

    def __init__(self, role: str) -> None:
        self._role = role
        self._codes = bytearray()
        self._categories = pl.Categories.random()
        self._dtype = pl.Categorical(self._categories)
        self._keep_alive = pl.Series(dtype=self._dtype)  # polars forgets categories that no series uses.
        self._n_checked = 0
        self._integers: pl.DataType | None = pl.Int64()
        """The integer type that the ids are returned in if all fit it, or None for text."""

    def add(self, ids: pl.Series, locate: Locate, typed: bool = True) -> None:
        if ids.is_empty():
            return
        ids = without_point(ids)
        if ids.has_nulls():
            raise self._refusal(None, locate(first_true(ids.is_null())))
        if not ids.dtype.is_integer():
            self._integers = None if typed else self._integers and pl.Int64()
        elif self._integers not in (None, ids.dtype):
            self._integers = pl.Int64() if self._codes else ids.dtype
        codes = _small_integers(ids)
        if codes is None:
            text = as_text(ids)
            numbers = text.cast(self._dtype).to_physical().to_numpy().view(np.int32)
            self._check_new(text, numbers, locate)
            codes = ~numbers
        self._codes += codes.data

    def finish(self, known: Vocabulary | None) -> tuple[Vocabulary, Codes]:
        """The vocabulary, which extends `known`, and each row's code in it."""
        if not self._codes:
            return known or Vocabulary(), np.empty(0, np.int32)
        codes, others = np.frombuffer(self._codes, np.int32), self._categories.to_series()
        n_small = int(codes.max(initial=-1)) + 1
        final = np.zeros(n_small + len(others), np.int32)
        final[codes] = 1  # Negative codes count from the end.
        small = np.flatnonzero(final[:n_small])
        ids = pl.concat([pl.Series(small).cast(pl.String), others.alias("")])
        if self._integers and (integers := as_integers(canonical_ids(ids), self._integers)) is not None:
            ids = integers
        vocabulary = Vocabulary(ids) if known is None else known.extended(ids)
        final[np.r_[small, ~np.arange(len(others))]] = vocabulary.encode(ids)
        codes[:] = final[codes]
        return vocabulary, codes

    def _check_new(self, text: pl.Series, numbers: Codes, locate: Locate) -> None:
        """Look at the ids that this chunk is the first to hold."""
        rows = np.flatnonzero(numbers >= self._n_checked)
        if not len(rows):
            return
        self._n_checked = int(numbers.max()) + 1
        rows = rows[pl.Series(numbers[rows]).arg_unique().to_numpy()]
        new = canonical_ids(text.gather(rows))
        damaged = new.str.contains(_DAMAGED).fill_null(True)
        if damaged.any():
            culprit = first_true(damaged)
            raise self._refusal(new[culprit], locate(int(rows[culprit])))

    def _refusal(self, text: str | None, place: str) -> BlendError:
        if text is None:
            return BlendError(f"{place}: the {self._role} is empty. Fill it in or remove the row.")
        if "\n" in text:
            return BlendError(f"{place}: the {self._role} {text[:60]!r} spans lines. Look for a stray quote.")
        cure = "so different ids may have merged. Export the column as text"
        return BlendError(f"{place}: the {self._role} {text!r} is a rounded number, {cure}.")


def _small_integers(ids: pl.Series) -> Codes | None:
    """The ids as numbers, if all are small and written plainly: not `007` or `+7`."""
    if not ids.dtype.is_integer() and ids.dtype != pl.String:
        return None
    numbers = ids.cast(pl.Int64, strict=False)
    # Seen as unsigned, negative numbers are large too.
    if numbers.has_nulls() or (wide := numbers.to_numpy()).view(np.uint64).max() >= _SMALL:
        return None
    values = wide.astype(np.int32)
    if ids.dtype == pl.String:
        n_digits = len(values) + sum(np.count_nonzero(values >= 10**power) for power in range(1, 8))
        if ids.str.len_bytes().sum() != n_digits:
            return None
    return values

"""Coding a long column of ids while it streams past, keeping only the distinct ones."""

import numpy as np
import polars as pl

from base_models.arrays import Codes
from base_models.errors import BlendError
from blend.tables.chunk import Locate, first_true
from blend.tables.ids import as_text, canonical_ids, without_point
from blend.tables.vocabulary import Vocabulary

# A spreadsheet's 9.78E+12 merges different ids; a line break is the mark of a stray quote.
_DAMAGED = r"^\s*$|^\d(\.\d+)?[eE]\+\d+$|\S\s*\n\s*\S"


class IdCoder:
    """Gives provisional codes to each chunk's ids, and at the end the table that makes them final."""

    def __init__(self, role: str) -> None:
        self._role = role
        self._categories = pl.Categories.random()
        self._dtype = pl.Categorical(self._categories)
        self._keep_alive = pl.Series(dtype=self._dtype)  # polars forgets categories that no series uses.
        self._n_checked = 0
        self._integers = True

    def add(self, ids: pl.Series, locate: Locate) -> Codes:
        ids = without_point(ids)
        if ids.has_nulls():
            raise self._refusal(None, locate(first_true(ids.is_null())))
        if ids.dtype.is_integer() and ids.dtype not in (pl.Int128, pl.UInt128, pl.UInt64):
            values = ids.to_numpy()
            if len(values) and values.min() >= 0 and (top := int(values.max())) < 8 * len(values):
                # Small integers index a table, so that only the distinct ones become text.
                present = np.zeros(top + 1, np.bool_)
                present[values] = True
                table = np.zeros(top + 1, np.int32)
                table[present] = self._code(pl.Series(np.flatnonzero(present)))
                return table.take(values, mode="clip")
        codes = self._code(ids)
        if not ids.dtype.is_integer():
            self._integers = False
            self._check_new(ids, locate)
        return codes

    def finish(self, known: Vocabulary | None) -> tuple[Vocabulary, Codes]:
        """The vocabulary, and the final code of each provisional one."""
        ids = self._categories.to_series()
        if self._integers and not (integers := ids.cast(pl.Int64, strict=False)).has_nulls():
            ids = integers
        vocabulary = Vocabulary(ids) if known is None else known.extended(ids)
        return vocabulary, vocabulary.encode(ids)

    def _code(self, ids: pl.Series) -> Codes:
        return as_text(ids).cast(self._dtype).to_physical().to_numpy().astype(np.int32)

    def _check_new(self, ids: pl.Series, locate: Locate) -> None:
        text = as_text(ids)
        damaged = text.str.contains(_DAMAGED)
        if damaged.any():
            row = first_true(damaged)
            raise self._refusal(canonical_ids(text.slice(row, 1)).item(), locate(row))

    def _refusal(self, text: str | None, place: str) -> BlendError:
        if text is None:
            return BlendError(f"{place}: the {self._role} is empty. Fill it in or remove the row.")
        if "\n" in text:
            return BlendError(f"{place}: the {self._role} {text[:60]!r} spans lines. Look for a stray quote.")
        return BlendError(
            f"{place}: the {self._role} {text!r} is a rounded number, so different ids may have merged. "
            "Export the column as text."
        )

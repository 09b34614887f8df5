"""`Vocabulary`: ids to codes and back."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from base_models.core import UNKNOWN, Codes, kernel
from blend.tables.frames import to_series
from blend.tables.ids import as_integers, as_text, canonical_ids, loosened, respell, without_point

_MANY_IDS = 2000  # Enough to repay a table by number, which is several times quicker than hashing text.
_INTEGERS = pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64
_DTYPES: dict[str, pl.DataType] = {str(kind): kind() for kind in (*_INTEGERS, pl.String)}


class Vocabulary:
    """The ids of users or of items, each with an int32 code. Code 0 stands for every other id.

    Codes follow the ids' length and then their text, so they depend on neither row order nor type.
    """

    def __init__(self, ids: pl.Series | None = None) -> None:
        self._texts = pl.Series([None], dtype=pl.String)
        self._dtype: pl.DataType = pl.Int64()
        if ids is not None:
            self._add(ids)

    def __len__(self) -> int:
        return len(self._texts)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self) - 1:,} ids>"

    def __getstate__(self) -> dict[str, Any]:
        # Hashes are not the same in every process, so the index stays behind.
        return {"_texts": self._texts, "_dtype": self._dtype}

    @property
    def texts(self) -> pl.Series:
        """The known ids as text, in the order of their codes from 1."""
        return self._texts.slice(1)

    def encode(self, ids: pl.Series) -> Codes:
        """The code of each id, in any type or spelling."""
        many = len(ids) > max(_MANY_IDS, len(self) // 20)
        if many and self._by_number is not None and (numbers := _as_numbers(ids)) is not None:
            return self._by_number.take(numbers, mode="clip")
        text = as_text(ids)
        codes = self._find(text)
        if not codes.all() and not ids.dtype.is_integer():
            missed = np.flatnonzero(codes == UNKNOWN)
            given = text.filter(pl.Series(codes == UNKNOWN))
            if not (respelt := canonical_ids(given)).equals(given):
                codes[missed] = self._find(respelt)
        return codes

    def encode_few(self, ids: list[Any]) -> Codes:
        """`encode` for a request, where starting a polars query would take longer than the work."""
        if not all(type(each) in (int, str) for each in ids):
            return self.encode(to_series(ids))
        codes = self._by_text
        return np.array(
            [codes.get(text) or codes.get(respell(text), UNKNOWN) for text in map(str, ids)], np.int32
        )

    def decode(self, codes: ArrayLike) -> pl.Series:
        """The ids as they were given: in their integer type if all were, or else text. Code 0 gives null."""
        codes = np.asarray(codes, np.int64)
        if self._dtype == pl.String or not codes.all():
            return self._texts[codes].cast(self._dtype)
        return pl.Series(self._integers[codes - 1])

    def extended(self, ids: pl.Series) -> Self:
        """A copy in which the new ones among `ids` have the next codes."""
        grown = type(self)()
        grown._texts, grown._dtype = self._texts, self._dtype
        grown._add(ids)
        return grown

    def without(self, ids: pl.Series) -> tuple[Self, Codes]:
        """A copy that lacks `ids`, and the earlier code of each of its codes."""
        kept = np.setdiff1d(np.arange(1, len(self)), self.encode(ids))
        fewer, codes = type(self)(), np.append(UNKNOWN, kept).astype(np.int32)
        fewer._texts, fewer._dtype = self._texts.gather(codes), self._dtype
        return fewer, codes

    def to_state(self) -> dict[str, Any]:
        text = json.dumps(self.texts.to_list(), ensure_ascii=False, separators=(",", ":"))
        return {"ids": np.frombuffer(text.encode(), np.uint8), "dtype": str(self._dtype)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        vocabulary = cls()
        vocabulary._texts = pl.Series([None, *json.loads(state["ids"].tobytes())], dtype=pl.String)
        vocabulary._dtype = _DTYPES[state["dtype"]]
        return vocabulary

    @cached_property
    def loose(self) -> "Vocabulary":
        """The same ids as `loosened` gives them, to notice when a table has mangled them."""
        return Vocabulary(loosened(self.texts))

    def _add(self, ids: pl.Series) -> None:
        ids = without_point(ids)
        new = canonical_ids(ids).drop_nulls()
        if len(self) > 1:
            new = new.filter(pl.Series(self._find(new) == UNKNOWN))
            del self._index
        else:
            self._dtype = _DTYPES.get(str(ids.dtype), pl.String())
        numbers = as_integers(new, pl.Int64())
        if self._dtype not in (pl.String, pl.Int64) and as_integers(new, self._dtype) is None:
            # Earlier ids of UInt64 may not fit Int64.
            self._dtype = pl.String() if self._dtype == pl.UInt64 else pl.Int64()
        if self._dtype == pl.Int64 and numbers is None:
            self._dtype = pl.String()
        if numbers is not None and numbers.to_numpy().min(initial=0) >= 0:  # The same order, found faster.
            new = numbers.unique().sort().cast(pl.String)
        else:
            new = new.unique().to_frame().sort(pl.first().str.len_bytes(), pl.first()).to_series()
        self._texts = pl.concat([self._texts, new.alias("")], rechunk=True)

    def _find(self, texts: pl.Series) -> Codes:
        codes = np.empty(len(texts), np.int32)
        _look_up(_hashes(texts), *self._index, codes)
        same = self._texts.gather(codes.view(np.uint32)).eq_missing(
            texts
        )  # A hash alone could be a coincidence.
        if not same.all():
            codes *= same.to_numpy()
        return codes

    @cached_property
    def _integers(self) -> NDArray[np.integer]:
        return self.texts.cast(self._dtype).to_numpy()

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self._texts.to_list())}

    @cached_property
    def _by_number(self) -> Codes | None:
        """Where all ids are smallish numbers, the code of each number. The last entry is for larger ones."""
        numbers = _as_numbers(self.texts)
        if numbers is None or (size := int(numbers.max(initial=0)) + 2) > 16 * len(self):
            return None
        codes = np.zeros(size, np.int32)
        codes[numbers] = np.arange(1, len(self))
        return codes

    @cached_property
    def _index(self) -> tuple[NDArray[np.int64], Codes]:
        hashes, slots = _hashes(self._texts), np.zeros(2 << len(self).bit_length(), np.int32)
        _fill_slots(hashes, slots)
        return hashes, slots


def _as_numbers(ids: pl.Series) -> NDArray[np.uint32] | None:
    """The ids as numbers, if all are whole numbers in their plain spelling, with no sign or leading zero."""
    if not (ids.dtype.is_integer() or ids.dtype == pl.String):
        return None
    numbers = ids.cast(pl.UInt32, strict=False)
    if numbers.has_nulls() or (ids.dtype == pl.String and not (ids.filter(ids < "1") == "0").all()):
        return None
    return numbers.to_numpy()


def _hashes(texts: pl.Series) -> NDArray[np.int64]:
    return texts.hash().to_numpy(writable=True).view(np.int64)


@kernel
def _fill_slots(hashes: NDArray[np.int64], slots: Codes) -> None:
    """An open-addressing table of codes. Unlike a join, it is built once, however many calls follow."""
    for code in range(1, len(hashes)):
        slot = hashes[code] & (len(slots) - 1)
        while slots[slot]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = code


@kernel
def _look_up(wanted: NDArray[np.int64], hashes: NDArray[np.int64], slots: Codes, codes: Codes) -> None:
    for row, key in enumerate(wanted):
        slot = key & (len(slots) - 1)
        while slots[slot] and hashes[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        codes[row] = slots[slot]

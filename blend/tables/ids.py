"""One spelling for each id: `196`, `"196"`, `" 196"` and `196.0` are the text `196`, and `007` stays."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import polars as pl

from base_models.core import BlendError

# Exactly three zeros are left alone: 1.000 may be a thousand.
_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9]\d*))[.,](?:00?|0{4,})")
_WITH_EXPONENT = re.compile(r"-?\d\.(\d+)[eE]\+(0\d|1[0-4])")
_MAYBE_RESPELT = r"^$|^\s|\s$|[.,]0+$|[eE]\+|[^!-~ ]"
FEW = 1000
"""Up to this many values, a Python loop is quicker than starting a polars query."""


def canonical_ids(ids: pl.Series) -> pl.Series:
    """Ids of any type as text in their one spelling. An empty id is null."""
    if ids.dtype.is_integer():
        return ids.cast(pl.String)
    text = as_text(ids)
    if len(text) <= FEW:
        return pl.Series(ids.name, [(cell and respell(cell)) or None for cell in text.to_list()], pl.String)
    odd = text.filter(text.str.contains(_MAYBE_RESPELT)).unique()
    if odd.is_empty():
        return text
    return text.replace(odd, pl.Series([respell(cell) or None for cell in odd.to_list()], dtype=pl.String))


def loosened(texts: pl.Series) -> pl.Series:
    """Ids without what spreadsheets and databases add or drop: leading zeros, digit grouping and case."""
    text = pl.first().str.replace(r"^(\d+)\.000$", "${1}")
    grouped = text.str.contains(r"^\d{1,3}([,.'\s]\d{3})+$")
    text = pl.when(grouped).then(text.str.replace_all(r"\D", "")).otherwise(text)
    return texts.to_frame().select(text.str.replace(r"^0+(.)", "${1}").str.to_lowercase()).to_series()


def as_text(ids: pl.Series) -> pl.Series:
    """Ids as text, not yet respelt."""
    if ids.dtype.is_nested():
        raise BlendError(f"The column {ids.name!r} holds lists or records, which cannot be ids.")
    if ids.dtype == pl.Binary:
        return bytes_as_text(ids)
    try:
        return without_point(ids).cast(pl.String)
    except pl.exceptions.PolarsError:
        raise BlendError(f"The column {ids.name!r} holds {ids.dtype} values. Store ids as text.") from None


def as_integers(texts: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The ids in an integer type, or None unless all of them would be written back as they are."""
    numbers = texts.cast(dtype, strict=False)
    return numbers if numbers.cast(pl.String).equals(texts) else None


def bytes_as_text(cells: pl.Series) -> pl.Series:
    """Text if the bytes are that. Otherwise hexadecimal, with a UUID's hyphens for 16 bytes."""
    with suppress(pl.exceptions.PolarsError):
        if not (text := cells.cast(pl.String)).str.contains(r"[\x00-\x08\x0e-\x1f]").any():
            return text
    return cells.bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")


def without_point(ids: pl.Series) -> pl.Series:
    """Floats as the integers that they stand for, where they all do. Other ids are returned as they are."""
    if not ids.dtype.is_float():
        return ids
    values = ids.to_numpy()
    rounded = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)
    if rounded.any():
        raise BlendError(
            f"The id {values[rounded][0]:.0f} is stored as a float, which has lost its last digits. "
            "Load the ids as text or as integers."
        )
    has_fractions = (np.abs(values - np.rint(values)) > 0).any()
    return ids.fill_nan(None) if has_fractions else ids.cast(pl.Int64, strict=False)


def respell(text: str) -> str:
    """One id in its one spelling."""
    text = text.replace("\N{NO-BREAK SPACE}", " ").rstrip("\0").strip()
    text = unicodedata.normalize("NFKC" if text.isdecimal() else "NFC", text)
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return whole[1]
    # numpy saves 196 as 1.960000e+02. With fewer decimals than the exponent, digits have been lost.
    parts = _WITH_EXPONENT.fullmatch(text)
    if parts and len(parts[1]) >= int(parts[2]) and float(text).is_integer():
        return str(int(float(text)))
    return text

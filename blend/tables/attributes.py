"""What is known of users or items besides their ratings."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import csc_array, csr_array

from base_models.core import BlendError
from blend.tables.features import TITLE_YEAR, Feature, features_of
from blend.tables.header import Expected
from blend.tables.ids import canonical_ids
from blend.tables.names import plain
from blend.tables.plain import read_whole
from blend.tables.sources import Source
from blend.tables.vocabulary import Vocabulary

MAX_FEATURES = 256


@dataclass(frozen=True, eq=False)
class Attributes:
    """A table of attributes as numbers. `names` labels the columns of `matrix`."""

    ids: pl.Series
    names: list[str]
    _features: csr_array
    _titles: pl.Series | None

    def matrix(self, vocabulary: Vocabulary) -> csr_array:
        """A float32 row for each code, empty for an id that the table lacks."""
        codes = vocabulary.encode(self.ids)
        rows = np.flatnonzero(codes).astype(np.int32)
        shape = len(vocabulary), len(self.ids)
        choice = csr_array((np.ones(len(rows), np.float32), (codes[rows], rows)), shape=shape)
        return (choice @ self._features).sorted_indices()

    def titles(self, vocabulary: Vocabulary) -> list[str] | None:
        """A title for each code, or its id where there is none. None if the table has no titles."""
        if self._titles is None:
            return None
        titles = ["", *vocabulary.texts.to_list()]
        for code, title in zip(vocabulary.encode(self.ids), self._titles, strict=True):
            if code and title:
                titles[code] = title
        return titles


def read_attributes(source: Source, encoding: str | None = None) -> Attributes:
    """Read a table with the id first, and then numbers, dates, categories or `a|b` lists."""
    frame, first = read_whole(source, Expected(encoding=encoding))
    key = frame.columns[0]
    frame = frame.with_columns(canonical_ids(frame[key])).drop_nulls(key).unique().sort(key)
    if frame.width < 2 or frame.is_empty():
        raise BlendError(f"Found no attributes in {first.origin}. It needs an id first, then other columns.")
    if (repeated := frame[key].is_duplicated()).any():
        raise BlendError(
            f"In {first.origin} the id {frame[key].filter(repeated)[0]!r} has several rows that differ. "
            "Put the id first, give it one row, and join its labels like a|b."
        )
    # polars takes a name like ^a$ for a pattern.
    columns = [cells.alias(cells.name.lstrip("^")) for cells in frame.get_columns()[1:]]
    features = [feature for cells in columns for feature in features_of(cells)]
    by_support = sorted(range(len(features)), key=lambda position: -len(features[position].rows))
    features = [features[position] for position in sorted(by_support[:MAX_FEATURES])]
    titles = next((cells for cells in columns if _holds_titles(cells)), None)
    if not features and titles is None:
        raise BlendError(
            f"Found no usable attribute in {first.origin}: every column is constant, empty or free text. "
            "Give numbers, dates, categories or a|b lists."
        )
    return Attributes(frame[key], [each.name for each in features], _stack(features, len(frame)), titles)


def _stack(features: list[Feature], n_rows: int) -> csr_array:
    starts = np.cumsum([0, *(len(feature.rows) for feature in features)], dtype=np.int32)
    rows = np.concatenate([np.empty(0, int), *(feature.rows for feature in features)], dtype=np.int32)
    values = np.concatenate([np.empty(0), *(feature.values for feature in features)], dtype=np.float32)
    return csc_array((values, rows, starts), shape=(n_rows, len(features))).tocsr()


def _holds_titles(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return False
    named = plain(cells.name).endswith(("title", "name")) and cells.n_unique() > len(cells) / 2
    return named or cells.str.contains(TITLE_YEAR).sum() > len(cells) / 2

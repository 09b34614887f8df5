"""What is known of users or items besides their ratings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import scipy

from base_models.core import BlendError, Sparse
from blend.tables.features import TITLE_YEAR, Feature, Rule, features_by, features_of
from blend.tables.header import Expected
from blend.tables.ids import canonical_ids
from blend.tables.names import plain
from blend.tables.plain import read_whole
from blend.tables.sources import Source
from blend.tables.vocabulary import Vocabulary

MAX_FEATURES = 256


@dataclass(frozen=True, eq=False)
class Attributes:
    """A table of attributes as numbers."""

    ids: pl.Series
    rules: dict[str, Any] | None
    """As plain data, the `Rule` of each of the "features", and the column of "titles"."""
    _features: Sparse
    _titles: pl.Series | None

    @property
    def names(self) -> list[str]:
        """Those of the columns of `matrix`."""
        return [Rule(*rule).name for rule in self.rules["features"]] if self.rules else []

    def matrix(self, vocabulary: Vocabulary) -> Sparse:
        """A float32 row for each code, empty for an id that the table lacks."""
        codes = vocabulary.encode(self.ids)
        rows = np.flatnonzero(codes).astype(np.int32)
        shape = len(vocabulary), len(self.ids)
        choice = scipy.sparse.csr_array((np.ones(len(rows), np.float32), (codes[rows], rows)), shape=shape)
        return (choice @ self._features).sorted_indices()

    def titles(self, vocabulary: Vocabulary, known: list[str] | None = None) -> list[str] | None:
        """For each code its title, or else the `known` one or its id. None if there are no titles."""
        if self._titles is None:
            return known
        titles = [*(known := known or [""]), *vocabulary.texts.slice(len(known) - 1).to_list()]
        for code, title in zip(vocabulary.encode(self.ids), self._titles, strict=True):
            if code and title:
                titles[code] = title
        return titles


def read_attributes(
    source: Source, encoding: str | None = None, rules: dict[str, Any] | None = None
) -> Attributes:
    """Read a table with the id first, and then numbers, dates, categories or `a|b` lists.

    With the `rules` of an earlier table, it gets that table's features.
    """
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
    if rules is not None:
        return _read_like(rules, frame[key], {cells.name: cells for cells in columns}, first.origin)
    features = [feature for cells in columns for feature in features_of(cells)]
    by_support = sorted(range(len(features)), key=lambda position: -len(features[position].rows))
    features = [features[position] for position in sorted(by_support[:MAX_FEATURES])]
    titles = next((cells for cells in columns if _holds_titles(cells)), None)
    if not features and titles is None:
        raise BlendError(
            f"Found no usable attribute in {first.origin}: every column is constant, empty or free text. "
            "Give numbers, dates, categories or a|b lists."
        )
    rules = {
        "features": [list(each.rule) for each in features],
        "titles": None if titles is None else titles.name,
    }
    return Attributes(frame[key], rules, _stack(features, len(frame)), titles)


def _read_like(
    rules: dict[str, Any], ids: pl.Series, columns: dict[str, pl.Series], origin: str
) -> Attributes:
    features = [Rule(*rule) for rule in rules["features"]]
    if missing := list(dict.fromkeys(rule.column for rule in features if rule.column not in columns)):
        raise BlendError(f"{origin} lacks attributes that the blend was trained with: {', '.join(missing)}.")
    titles = columns[rules["titles"]].cast(pl.String) if rules["titles"] in columns else None
    return Attributes(ids, rules, _stack(features_by(features, columns), len(ids)), titles)


def _stack(features: list[Feature], n_rows: int) -> Sparse:
    starts = np.cumsum([0, *(len(feature.rows) for feature in features)], dtype=np.int32)
    rows = np.concatenate([np.empty(0, int), *(feature.rows for feature in features)], dtype=np.int32)
    values = np.concatenate([np.empty(0), *(feature.values for feature in features)], dtype=np.float32)
    return scipy.sparse.csc_array((values, rows, starts), shape=(n_rows, len(features))).tocsr()


def _holds_titles(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return False
    named = plain(cells.name).endswith(("title", "name")) and cells.n_unique() > len(cells) / 2
    return named or cells.str.contains(TITLE_YEAR).sum() > len(cells) / 2

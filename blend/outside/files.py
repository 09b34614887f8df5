"""Reading prediction files: their keys, and whichever of their columns hold predictions."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from base_models.core import BlendError, Doubles, unknown_name
from blend.tables import Source
from blend.tables.chunk import Chunk
from blend.tables.header import Expected
from blend.tables.names import candidates, plain, role_of
from blend.tables.numbers import lenient_numbers
from blend.tables.sources import read_chunks

Sources: TypeAlias = Source | Sequence[Source] | Mapping[str, Source]
"""Paths of files or folders, or tables: one, a list, or a dict by name."""

_TABLE = re.compile(r"\.(csv|tsv|txt|dat|parquet|pq|jsonl?|xlsx|zip)(\.gz)?$", re.IGNORECASE)
_BOOKKEEPING = re.compile(r"(cv|k)?fold(id|no|number|index)?|split|train\d+|unnamed\d+|index|(row)?id")


@dataclass(frozen=True, eq=False)
class PredictionFile:
    origin: str
    title: str
    """The name that it was given or has on disk, without the extension."""
    folder: str
    keys: list[pl.Series]
    columns: dict[str, Doubles]


def listed(sources: Sources, role: str) -> list[tuple[str, Source]]:
    """Each table with its title, and each folder as its files. Tables in a list have no title."""
    if isinstance(sources, Mapping):
        return [(str(name), source) for name, source in sources.items()]
    found: list[tuple[str, Source]] = []
    several: Sequence[Any] = sources if isinstance(sources, list | tuple) else [sources]
    for source in several:
        if not isinstance(source, str | os.PathLike):
            found.append(("", source))
            continue
        paths = [path := Path(source).expanduser()]
        if path.is_dir() and not _TABLE.search(path.name):
            paths = sorted(p for p in path.iterdir() if _TABLE.search(p.name) and p.name[0] not in "._")
            # One folder may hold both kinds of file, told apart by their names.
            kinds = {kind: [p for p in paths if kind in words(p.name)] for kind in ("oof", "test")}
            paths = kinds[role] if all(kinds.values()) else paths
            if not paths:
                raise BlendError(f"The folder {path} holds no prediction files, such as .csv or .parquet.")
        found += [(_TABLE.sub("", each.name), each) for each in paths]
    return found


def files_of(sources: Sources, role: str) -> list[object]:
    """Everything that reading `sources` reads, which no output may replace."""
    return [source for _, source in listed(sources, role)]


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def read_file(
    source: Source,
    on: Sequence[str],
    called: str,
    title: str = "",
    *,
    target: str | None,
    alone: bool = False,
) -> PredictionFile:
    """The keys, and every numeric column that is not an id, a date or a fold. With `alone`, only `target`.

    Messages name a file by its path, and a table in memory by `called`.
    """
    chunks = read_chunks(source, Expected(frozenset(plain(name) for name in [*on, target] if name), True))
    first = next(chunks)
    is_path = isinstance(source, str | os.PathLike)
    origin = str(source) if is_path else called
    if not len(first):
        raise BlendError(f"{origin} has no rows.")
    keys = [_find_column(name, first.frame.columns, origin) for name in on]
    if target and alone:
        names = [_find_column(target, first.frame.columns, origin)]
    else:
        names = [cells.name for cells in first.frame.drop(keys) if _may_predict(cells, target)]
    if not names:
        raise BlendError(f"{origin} has no column of predictions among: {', '.join(first.frame.columns)}.")
    key_table, columns = _gather(chain([first], chunks), keys, names, origin)
    return PredictionFile(
        origin,
        title,
        Path(str(source)).absolute().parent.name if is_path else "",
        [cells.alias(name) for cells, name in zip(key_table, on, strict=True)],
        columns,
    )


def readers(
    sources: Sources, role: str, on: Sequence[str], target: str | None = None
) -> list[Callable[[], PredictionFile]]:
    """For each file, a function that reads it."""
    return [
        partial(read_file, source, on, f"{role} table {title or number}", title, target=target)
        for number, (title, source) in enumerate(listed(sources, role), 1)
    ]


def _find_column(name: str, names: list[str], origin: str) -> str:
    """The column of that name, in any case, or for `user` and `item` under another of their usual names."""
    found = [name] if name in names else [other for other in names if plain(other) == plain(name)]
    if not found and (role := role_of(name)) and role[0] in ("user", "item"):
        found = candidates(role[0], names)
    if len(found) != 1:
        raise BlendError(f"{origin}: {unknown_name('column', name, names)}")
    return found[0]


def _may_predict(cells: pl.Series, target: str | None) -> bool:
    name, role = plain(cells.name), role_of(cells.name)
    describes_row = _BOOKKEEPING.fullmatch(name) or (role and role[0] != "rating" and role[1] < 2)
    if (
        (describes_row and name != plain(target or ""))
        or cells.dtype == pl.Boolean
        or cells.dtype.is_temporal()
    ):
        return False
    numbers = lenient_numbers(cells.drop_nulls().head(100)).drop_nulls()
    is_index = cells.name == "column_1" and (numbers == numbers.cast(pl.Float64).round()).all()
    return not (is_index or (numbers.is_empty() and cells.null_count() < len(cells)))


def _gather(
    chunks: Iterable[Chunk], keys: list[str], names: list[str], origin: str
) -> tuple[pl.DataFrame, dict[str, Doubles]]:
    """Text takes several times the memory of numbers, so it is parsed a chunk at a time."""
    key_parts, n_rows = [], 0
    columns = {name: np.empty(0) for name in names}
    for chunk in chunks:
        key_parts.append(chunk.frame.select(keys))
        start, n_rows = n_rows, n_rows + len(chunk)
        for cells in chunk.frame.select(names).cast(pl.Float64, strict=False):
            name, values = cells.name, cells.to_numpy()
            if len(columns[name]) < n_rows:  # Room for the whole file: growing many columns in turn is slow.
                room = np.empty(int(1.25 * n_rows / max(chunk.progress, 1e-3)))
                room[:start], columns[name] = columns[name][:start], room
            columns[name][start:n_rows] = (
                values if np.isfinite(values).all() else _numbers(chunk, name, origin)
            )
    key_table = pl.concat(key_parts, how="vertical_relaxed", rechunk=True)
    return key_table, {name: column[:n_rows] for name, column in columns.items()}


def _numbers(chunk: Chunk, name: str, origin: str) -> Doubles:
    """Read what a plain cast will not, such as decimal commas, or name the cell at fault."""
    cells = chunk.frame[name]
    numbers = lenient_numbers(cells).cast(pl.Float64)
    if not (finite := numbers.is_finite().fill_null(False)).all():
        row = int(finite.arg_min() or 0)
        found = "empty" if cells[row] is None else repr(cells[row])
        raise BlendError(
            f"{origin}, {chunk.unit} {chunk.numbers[row]}: {name!r} is {found}, but needs a number."
        )
    return numbers.to_numpy()

"""Reading prediction files: their keys, and whichever of their columns hold predictions."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import call
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from base_models.core import BlendError, Doubles, parallel_map, unknown_name
from blend.tables import Source
from blend.tables.chunk import Chunk
from blend.tables.frames import to_series
from blend.tables.header import Expected
from blend.tables.names import candidates, plain, role_of
from blend.tables.numbers import lenient_numbers
from blend.tables.sources import read_chunks

Sources: TypeAlias = Source | Sequence[Source] | Mapping[str, Source]
"""Paths of files or folders, or tables: one, a list, or a dict by name."""

_TABLE = re.compile(r"\.(csv|tsv|txt|dat|parquet|pq|jsonl?|xlsx|zip|npy)(\.gz)?$", re.IGNORECASE)
_BOOKKEEPING = re.compile(r"(cv|k)?fold(id|no|number|index)?|split|train\d+|unnamed\d+|index|(row)?id")


_KINDS = {"oof": {"oof"}, "test": {"test", "sub", "submission"}}
# Words that say what kind of file or column it is, and nothing of the model.
_GENERIC = re.compile(
    r"(?<![a-z])(out.?of.?fold|oofs?|test|train|cv|val|valid|validation|holdout|probe|sub|submissions?"
    r"|preds?|predict(ions?|ed)|y.?hat|y.?pred|est|estimate|scores?|ratings?|target)(?![a-z])"
)
_TWO_CLASSES = "Only a number, or two classes as 0 and 1, can be stacked. Take each class against the rest."
_NUMBER = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


@dataclass(frozen=True)
class Layout:
    """What the caller says of the files, as in `blend.stack`. `picks` are its `columns`."""

    on: Sequence[str]
    target: str | None = None
    weight: str | None = None
    group: str | None = None
    picks: Sequence[str] = ()
    by_row: bool = False
    encoding: str | None = None


@dataclass(frozen=True, eq=False)
class PredictionFile:
    origin: str
    title: str
    """The name that it was given or has on disk, without the extension."""
    folder: str
    keys: list[pl.Series]
    """Empty if the file is to be paired by position."""
    columns: dict[str, Doubles]
    picked_by: frozenset[str] = frozenset()
    """Those of the layout's picks that name the whole file."""

    def __len__(self) -> int:
        return len(self.keys[0] if self.keys else next(iter(self.columns.values())))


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
            paths = [p for p in paths if "sample" not in words(p.name)]
            kinds = {kind: [p for p in paths if _kind_of(p.name) == kind] for kind in _KINDS}
            if all(kinds.values()):  # A bare test.csv beside them is the data that they predict.
                paths = [p for p in kinds[role] if words(_TABLE.sub("", p.name)) != ["test"]] or kinds[role]
            if not paths:
                raise BlendError(f"The folder {path} holds no prediction files, such as .csv or .parquet.")
        found += [(_TABLE.sub("", each.name), each) for each in paths]
    return found


def files_of(sources: Sources, role: str) -> list[object]:
    """Everything that reading `sources` reads, which no output may replace."""
    return [source for _, source in listed(sources, role)]


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def model_name(name: str) -> str:
    """What is left of a file's or a column's name without the generic words."""
    return "_".join(re.findall(r"[^\W_]+", _GENERIC.sub(" ", name.casefold())))


def read_truth(source: Source, layout: Layout) -> tuple[PredictionFile, pl.Series | None]:
    """The keys, or else row numbers, with the target and any weights; and any groups."""
    origin, first, chunks = _open(source, layout, "the truth")
    headers = first.frame.columns
    target = headers[0] if len(headers) == 1 and not first.headed else layout.target
    if target is None:
        raise BlendError(f"Name the column of {origin} to predict with --target.")
    keys, names, groups = (
        [_find_column(name, headers, origin) for name in wanted if name]
        for wanted in (layout.on, (target, layout.weight), [layout.group])
    )
    if len(set(names)) < len(names):
        raise BlendError("The weights need a column of their own, other than the target.")
    labelled = (replace(chunk, frame=_labels_as_numbers(chunk.frame, names[0], origin)) for chunk in chunks)
    table, columns = _gather(labelled, list(dict.fromkeys(keys + groups)), names, origin)
    own = [table[key].alias(name) for key, name in zip(keys, layout.on, strict=True)]
    own = own or [row_numbers(len(columns[names[0]]))]
    return PredictionFile(origin, "", "", own, columns), table[groups[0]] if groups else None


def readers(sources: Sources, role: str, layout: Layout) -> list[Callable[[], PredictionFile]]:
    """For each file, a function that reads it."""
    return [
        partial(_read_predictions, source, layout, role, title, number)
        for number, (title, source) in enumerate(listed(sources, role), 1)
    ]


def row_numbers(n_rows: int) -> pl.Series:
    return pl.Series("row", np.arange(n_rows))


def _kind_of(name: str) -> str | None:
    return next((kind for kind, marks in _KINDS.items() if marks & set(words(name))), None)


def _read_predictions(source: Source, layout: Layout, role: str, title: str, number: int) -> PredictionFile:
    """The keys, and the picked columns, or else every numeric one that is not an id, a date or a fold."""
    origin, first, chunks = _open(source, layout, f"{role} table {title or number}")
    headers, cure = first.frame.columns, "If it has the rows in the same order, pass --by-row."
    keyless = layout.by_row and not any(_columns_called(name, headers) for name in layout.on)
    keys = [] if keyless else [_find_column(name, headers, origin, cure) for name in layout.on]
    others = {plain(name) for name in (layout.weight, layout.group) if name}
    frame = first.frame.drop(keys)
    names = [
        cells.name
        for cells in frame
        if _may_predict(cells, layout.target) and plain(cells.name) not in others
    ]
    whole = frozenset(layout.picks) & {title, model_name(title)}
    picked = [name for name in frame.columns if {name, model_name(name)} & set(layout.picks)]
    if layout.picks and role == "oof" and not (picked or whole):
        return PredictionFile(origin, title, "", [], {})
    if not (names := picked or names):
        raise BlendError(f"{origin} has no column of predictions among: {', '.join(headers)}.")
    blank = [] if picked else [cells.name for cells in frame if _is_blank(cells)]
    table, columns = _gather(_while_blank(chunks, blank, origin), keys, names, origin)
    folder = Path(source).absolute().parent.name if isinstance(source, str | os.PathLike) else ""
    own = [table[key].alias(name) for key, name in zip(keys, layout.on, strict=False)]
    return PredictionFile(origin, title, folder, own, _one_class(columns, origin), whole)


def _open(source: Source, layout: Layout, called: str) -> tuple[str, Chunk, Iterator[Chunk]]:
    """What messages call the source: its path, or `called`. Then its first chunk, and all of them."""
    origin = str(source) if isinstance(source, str | os.PathLike) else called
    if origin.lower().endswith(".npy"):
        try:
            source = np.load(Path(origin).expanduser(), allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise BlendError(f"Cannot read {origin} as an array of numbers: {error}") from None
    if isinstance(source, np.ndarray) and not source.dtype.names:
        if source.ndim not in (1, 2) or source.dtype.kind not in "biuf":
            raise BlendError(f"{origin} must hold numbers, as one column or as rows by columns.")
        columns = source.T if source.ndim == 2 else [source]
        source = pl.DataFrame(
            {str(number): values.astype(np.float64) for number, values in enumerate(columns)}
        )
    elif isinstance(source, pl.Series) or getattr(source, "ndim", 0) == 1:
        source = to_series(source, "0").to_frame()
    names = frozenset(plain(name) for name in [*layout.on, layout.target] if name)
    expected = Expected(names, True, one_column=layout.by_row, encoding=layout.encoding)
    first = next(chunks := read_chunks(source, expected))
    if layout.by_row and all(map(_NUMBER.match, first.frame.columns)):  # numpy saves no header.
        first = next(chunks := read_chunks(source, replace(expected, header=False)))
    if not len(first):
        raise BlendError(f"{origin} has no rows.")
    return origin, first, chain([first], chunks)


def _columns_called(name: str, names: list[str]) -> list[str]:
    """Those of that name, in any case, or for `user` and `item` under another of their usual names."""
    found = [name] if name in names else [other for other in names if plain(other) == plain(name)]
    if not found and (role := role_of(name)) and role[0] in ("user", "item"):
        return candidates(role[0], names)
    return found


def _find_column(name: str, names: list[str], origin: str, cure: str = "") -> str:
    if len(found := _columns_called(name, names)) != 1:
        missing = f"Unknown column {name!r} among {', '.join(names[:20])}. {cure}"
        raise BlendError(f"{origin}: {missing if cure else unknown_name('column', name, names)}")
    return found[0]


def _labels_as_numbers(frame: pl.DataFrame, target: str, origin: str) -> pl.DataFrame:
    """A target of true and false, or yes and no, as 1 and 0. Other words are classes."""
    if frame[target].dtype.is_numeric() or lenient_numbers(frame[target].head(100)).count():
        return frame
    labels = frame[target].cast(pl.String).str.strip_chars().str.to_lowercase()
    if not (classes := labels.drop_nulls().unique().sort()).is_in(list(_TRUTHS)).all():
        raise BlendError(
            f"{origin}: {target!r} holds classes, such as {classes.head(3).to_list()}. {_TWO_CLASSES}"
        )
    return frame.with_columns(labels.replace(_TRUTHS))


def _one_class(columns: dict[str, Doubles], origin: str) -> dict[str, Doubles]:
    """Of the probabilities of two classes, the second's. Those of more classes are refused."""
    some = np.array([values[:1000] for values in columns.values()])
    if (
        len(some) < 2
        or some.min() < 0
        or np.abs(some.sum(axis=0) - 1).max() > 0.002 * len(some)
        or not some.std(axis=1).all()
    ):
        return columns
    if len(some) > 2:
        raise BlendError(f"{origin} holds the probabilities of {len(some)} classes. {_TWO_CLASSES}")
    return {
        "prediction": columns[max(columns) if all(name[-1] in "01" for name in columns) else list(columns)[1]]
    }


def _may_predict(cells: pl.Series, target: str | None) -> bool:
    name, role = plain(cells.name), role_of(cells.name)
    describes_row = _BOOKKEEPING.fullmatch(name) or (role and role[0] != "rating" and role[1] < 2)
    if (
        (describes_row and name != plain(target or ""))
        or cells.dtype == pl.Boolean
        or cells.dtype.is_temporal()
    ):
        return False
    if cells.null_count() == len(cells):
        return not _is_blank(cells)
    numbers = lenient_numbers(cells.drop_nulls().head(100)).drop_nulls()
    is_index = cells.name == "column_1" and (numbers == numbers.cast(pl.Float64).round()).all()
    return not (is_index or numbers.is_empty())


def _is_blank(cells: pl.Series) -> bool:
    """With no name and no value, as after a separator that ends each line."""
    return cells.null_count() == len(cells) and bool(re.fullmatch(r"column_\d+", cells.name))


def _while_blank(chunks: Iterator[Chunk], names: list[str], origin: str) -> Iterator[Chunk]:
    for chunk in chunks:
        for name in names:
            if len(rows := chunk.frame[name].is_not_null().arg_true()):
                raise BlendError(
                    f"{origin}, {chunk.unit} {chunk.numbers[rows[0]]}: a value in {name!r}, which has no "
                    "name and is empty above. Fill that column, or remove it."
                )
        yield chunk


def _gather(
    chunks: Iterator[Chunk], keys: list[str], names: list[str], origin: str
) -> tuple[pl.DataFrame, dict[str, Doubles]]:
    """Text takes several times the memory of numbers, so it is parsed a chunk at a time."""
    key_parts, n_rows, columns = [], 0, np.empty((len(names), 0))

    def store(chunk: Chunk) -> None:
        nonlocal n_rows, columns
        key_parts.append(chunk.frame[keys])
        start, n_rows = n_rows, n_rows + len(chunk)
        if columns.shape[1] < n_rows:  # Room for the whole file, since growing in steps is slow.
            room = np.empty((len(names), int(1.25 * n_rows / max(chunk.progress, 1e-3))))
            room[:, :start], columns = columns[:, :start], room
        columns[:, start:n_rows] = values = chunk.frame[names].cast(pl.Float64, strict=False).to_numpy().T
        for column in np.flatnonzero(~np.isfinite(values).all(axis=1)):
            columns[column, start:n_rows] = _numbers(chunk, names[column], origin)

    chunk: Chunk | None = next(chunks)
    while chunk is not None:  # The next chunk is read while this one is parsed.
        _, chunk = parallel_map(call, [partial(store, chunk), partial(next, chunks, None)])
    key_table = pl.concat(key_parts, how="vertical_relaxed", rechunk=True)
    return key_table, dict(zip(names, columns[:, :n_rows], strict=True))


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

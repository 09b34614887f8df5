"""The truth and the out-of-fold files, joined."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from base_models.core import BlendError, Codes, Doubles, parallel_map
from blend.ensemble.inputs import as_matrix
from blend.outside.audit import sample
from blend.outside.derived import error_columns
from blend.outside.files import Layout, PredictionFile, Sources, read_truth, readers
from blend.outside.fold_files import joined_parts
from blend.outside.keys import Keys
from blend.outside.naming import Column, columns_of, is_copy, named
from blend.stackers.splits import N_SPLITS
from blend.tables import Source, Vocabulary

_MIN_ROWS = 10
_ROWS_FOR_ERRORS = 300


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A row for each key, in their order, and a column for each model in order of its error."""

    keys: Keys
    targets: Doubles
    groups: Codes
    weights: Doubles | None
    predictions: Doubles
    names: list[str]
    places: dict[str, str]
    """By name, in the order given."""
    by_position: list[int]
    """The columns that had no key."""
    skipped: list[str]
    """Headers under which files repeated the target or gave errors."""
    notes: list[str]

    def errors_among_columns(self) -> list[str]:
        """A sentence for each column that is the error of one in another file, or may be."""
        rows = sample(len(self.targets), _ROWS_FOR_ERRORS)
        found = error_columns(
            dict(zip(self.names, self.predictions[rows].T, strict=True)), self.targets[rows]
        )
        return [
            f"{self.places[name]} is the error of {other}, and so gives the target away. Pick the "
            "models' own columns with --columns."
            for name, other in found.items()
        ]


def read_held_out(truth: Source, sources: Sources, layout: Layout) -> HeldOut:
    answers, groups = read_truth(truth, layout)
    keys = Keys(answers.keys, answers.origin)
    targets, *weights = (values[keys.order] for values in answers.columns.values())
    if len(keys) < _MIN_ROWS:
        raise BlendError(f"Stacking needs at least {_MIN_ROWS} rows, and {keys.origin} has {len(keys)}.")
    skipped: set[str] = set()
    notes: list[str] = []

    def joined(file: PredictionFile) -> list[Column]:
        rows = keys.rows_of(file)
        own = {name for name, values in file.columns.items() if _is_target(values, rows, targets)}
        if own == set(file.columns) and Path(file.origin).resolve() == Path(keys.origin).resolve():
            return []  # The truth lies in the same folder.
        few = sample(len(rows), _ROWS_FOR_ERRORS)
        others = {name: values[rows[few]] for name, values in file.columns.items() if name not in own}
        errors = error_columns(others, targets[few]) if len(others) > 1 else {}
        for name in (name for name, model in errors.items() if model not in errors):
            notes.append(
                f"{file.origin}, column {name!r}, is the error of {errors[name]!r}, and was left out."
            )
            own.add(name)
        skipped.update(own)
        return columns_of(file, keys, rows, own)

    def whole(file: PredictionFile) -> list[Column] | PredictionFile:
        if not file.columns:
            return []
        return file if file.keys and len(file) < len(keys) else joined(file)

    read = parallel_map(lambda reader: whole(reader()), readers(sources, "oof", layout))
    parts = joined_parts([each for each in read if isinstance(each, PredictionFile)])
    found = [column for each in [*read, *map(joined, parts)] if isinstance(each, list) for column in each]
    for pick in (pick for pick in layout.picks if not any(pick in column.picked_by for column in found)):
        raise BlendError(f"--columns: no out-of-fold file has a column or a name {pick!r}.")
    if not found:
        raise BlendError("There is nothing to stack. Give out-of-fold predictions with --oof.")
    columns = named(found)
    # The columns' own errors set their order, so that the order of the files cannot change a rounding.
    order = sorted(columns, key=lambda name: (np.square(columns[name].values - targets).sum(), name))
    return HeldOut(
        keys=keys,
        targets=targets,
        groups=_groups(groups, keys),
        weights=_checked_weights(weights[0], keys.origin) if weights else None,
        predictions=as_matrix([columns[name].values for name in order], np.float64),
        names=order,
        places={name: column.place for name, column in columns.items()},
        by_position=[number for number, name in enumerate(order) if columns[name].by_position],
        skipped=sorted(skipped),
        notes=sorted(notes),
    )


def _is_target(values: Doubles, rows: Codes, targets: Doubles) -> bool:
    some = sample(len(rows))
    return is_copy(values[rows[some]], targets[some])


def _groups(cells: pl.Series | None, keys: Keys) -> Codes:
    """By default the first column of the key, unless one of its values would overfill a fold."""
    if cells is None:
        few = np.bincount(keys.codes[0]).max() * N_SPLITS > len(keys)
        return np.arange(len(keys), dtype=np.int32) if few else keys.codes[0]
    codes = Vocabulary(cells).encode(cells)
    if not codes.all():
        raise BlendError(f"{keys.origin}: the group {cells.name!r} is empty in row {codes.argmin() + 1}.")
    if codes.max() < 2:
        raise BlendError(
            f"{keys.origin}: every row has the same {cells.name!r}, so no group can be left out."
        )
    return codes[keys.order]


def _checked_weights(weights: Doubles, origin: str) -> Doubles:
    if weights.min() < 0 or np.count_nonzero(weights) < _MIN_ROWS:
        raise BlendError(f"{origin}: no weight may be negative, and at least {_MIN_ROWS} must be above 0.")
    return weights / float(weights.mean())

"""Predictions that were saved a fold at a time: out-of-fold parts are joined, and test columns averaged."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from base_models.core import BlendError
from blend.outside.files import PredictionFile
from blend.outside.naming import UNNAMED, Column

_FOLD = re.compile(r"(?<![a-z])(k?fold|split)[\W_]?\d+", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(?<![a-z])[fk]?\d+$|\d+$", re.IGNORECASE)


def joined_parts(files: Sequence[PredictionFile]) -> list[PredictionFile]:
    """From files that each have only some of the keys, one for each set that differs only in a number."""
    sets: dict[tuple[str, str], list[PredictionFile]] = defaultdict(list)
    for file in files:
        sets[_without_fold(file.title), _FOLD.sub("", file.folder)].append(file)
    return [parts[0] if len(parts) == 1 else _joined(parts, *name) for name, parts in sets.items()]


def averaged_folds(columns: Sequence[Column], names: Sequence[str]) -> tuple[list[Column], list[str]]:
    """The test columns, with the mean in place of each set that has one a fold, and a note for each set."""
    sets: dict[object, list[Column]] = defaultdict(list)
    for column in columns:
        stems = tuple(dict.fromkeys(map(_without_fold, column.names)))
        said = any(_FOLD.search(name) for name in column.names)
        of_a_fold = stems != tuple(column.names) and (said or set(stems) & set(names) or len(names) == 1)
        sets[stems if of_a_fold and not set(column.names) & set(names) else column].append(column)
    found, notes = [], []
    for key, (first, *others) in sets.items():
        if others and isinstance(key, tuple):
            mean = sum((each.values for each in others), first.values) / (len(others) + 1)
            place = f"{first.place.rstrip(',')} and {len(others)} more"
            first = Column(place, [name for name in key if name] or [UNNAMED], mean, first.keys)
            notes.append(f"{place} were taken for one model's folds, and averaged.")
        found.append(first)
    return found, notes


def _without_fold(name: str) -> str:
    stem = _FOLD.sub(" ", name) if _FOLD.search(name) else _LAST_NUMBER.sub("", name)
    return "_".join(re.findall(r"[^\W_]+", stem))


def _joined(parts: list[PredictionFile], title: str, folder: str) -> PredictionFile:
    first, origin = parts[0], f"{parts[0].origin} with {len(parts) - 1} more"
    headers = [list(part.columns) for part in parts]
    if any(len(own) != len(headers[0]) or (len(own) > 1 and set(own) != set(headers[0])) for own in headers):
        raise BlendError(f"{origin} look like one model's folds, but have different columns.")
    columns = {
        name: np.concatenate([part.columns.get(name, next(iter(part.columns.values()))) for part in parts])
        for name in first.columns
    }
    keys = pl.concat([pl.DataFrame(part.keys) for part in parts], how="vertical_relaxed").get_columns()
    return replace(first, origin=origin, title=title, folder=folder, keys=keys, columns=columns)

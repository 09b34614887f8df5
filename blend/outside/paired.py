"""Test predictions: joined by key, and paired with the out-of-fold columns of the same models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from base_models.core import BlendError, Codes, Doubles, parallel_map
from blend.ensemble.inputs import as_matrix
from blend.outside.drift import better_pairing
from blend.outside.files import Layout, PredictionFile, Sources, readers, row_numbers
from blend.outside.fold_files import averaged_folds
from blend.outside.keys import Keys
from blend.outside.naming import Column, Pairing, columns_of, pair
from blend.outside.shuffled import shuffled_in_test


@dataclass(frozen=True)
class TestFiles:
    keys: Keys
    pairing: Pairing

    def matrix(self, names: Sequence[str], rows: slice) -> Doubles:
        return as_matrix([self.pairing.columns[name].values[rows] for name in names], np.float64)

    def mispaired(
        self, names: Sequence[str], held: Doubles, test: Doubles, ids: Sequence[tuple[Codes, Codes]] = ()
    ) -> list[str]:
        """A sentence for each column that was paired by order, where the values say otherwise."""
        guessed = [column for column, name in enumerate(names) if name in self.pairing.guessed]
        better = better_pairing(held, test, guessed, ids) if len(guessed) > 1 else {}
        places = [self.pairing.columns[name].place for name in names]
        return [
            f"{places[column]} was paired with {names[column]} by order, but {places[other]} resembles it "
            "far more. Reorder the files, or name them alike."
            for column, other in better.items()
        ]

    def shuffled(self, names: Sequence[str], held: Doubles, test: Doubles) -> list[str]:
        columns = [self.pairing.columns[name] for name in names]
        suspects = [number for number, column in enumerate(columns) if column.by_position]
        return [
            f"{columns[number].place} looks shuffled against the other test columns. Save it with a key."
            for number in shuffled_in_test(held, test, suspects)
        ]

    def drifted(self, names: Sequence[str], places: Sequence[str], reasons: Mapping[int, str]) -> list[str]:
        return [
            f"{self.pairing.columns[names[column]].place} is distributed unlike "
            f"{places[column].rstrip(',')}: {reason}. Check that they come from one model, in the same "
            "units, and were sorted with their keys."
            for column, reason in reasons.items()
        ]


def read_tests(sources: Sources, layout: Layout, names: Sequence[str], skipped: Sequence[str]) -> TestFiles:
    """Files that all have the same keys or rows, and a column for each of `names`."""
    if not (files := readers(sources, "test", layout)):
        raise BlendError("There is nothing to blend. Give test predictions with --test.")
    early = [files.pop(0)()]
    while layout.on and files and not early[-1].keys:
        early.append(files.pop(0)())
    keys = Keys(early[-1].keys or [row_numbers(len(early[-1]))], early[-1].origin)

    def joined(file: PredictionFile) -> list[Column]:
        if file.keys and len(file) > len(keys):  # It has a repeat, or else a key that the first file lacks.
            Keys(file.keys, file.origin).rows_in(keys.columns(), keys.origin)
        return columns_of(file, keys, keys.rows_of(file), [layout.target or "", *skipped])

    read = chain(*map(joined, early), *parallel_map(lambda reader: joined(reader()), files))
    columns, notes = averaged_folds(list(read), names)
    pairing = pair(names, columns, spare=bool(layout.picks))
    pairing.notes += notes
    return TestFiles(keys, pairing)

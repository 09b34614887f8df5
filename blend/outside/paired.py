"""Test predictions: joined by key, and paired with the out-of-fold columns of the same models."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from tempfile import TemporaryFile

import numpy as np

from base_models.core import BlendError, Codes, Doubles, parallel_map
from blend.ensemble.inputs import as_matrix
from blend.outside.drift import better_pairing
from blend.outside.files import PredictionFile, Sources, readers
from blend.outside.keys import Keys
from blend.outside.naming import Column, Pairing, columns_of, pair

_CELLS_KEPT = 30_000_000


@dataclass(frozen=True)
class TestFiles:
    keys: Keys
    pairing: Pairing

    def matrix(self, names: Sequence[str], rows: slice) -> Doubles:
        return as_matrix([self.pairing.columns[name].values[rows] for name in names], np.float64)

    @contextmanager
    def spilled_to_disk(self) -> Iterator[None]:
        """Keep large predictions on disk for a while, to leave the memory to the stackers."""
        columns = self.pairing.columns.values()
        if len(columns) * len(self.keys) <= _CELLS_KEPT:
            yield
            return
        with TemporaryFile() as file:
            for column in columns:
                np.save(file, column.values)
                column.values = np.empty(0)
            yield
            file.seek(0)
            for column in columns:
                column.values = np.load(file)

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

    def drifted(self, names: Sequence[str], places: Sequence[str], reasons: Mapping[int, str]) -> list[str]:
        return [
            f"{self.pairing.columns[names[column]].place} is distributed unlike "
            f"{places[column].rstrip(',')}: {reason}. Check that they come from one model, in the same "
            "units, and were sorted with their keys."
            for column, reason in reasons.items()
        ]


def read_tests(
    sources: Sources, on: Sequence[str], target: str, names: Sequence[str], copies: Sequence[str]
) -> TestFiles:
    """Files that all have the same keys, and a column for each of `names`."""
    if not (files := readers(sources, "test", on, target)):
        raise BlendError("There is nothing to blend. Give test predictions with --test.")
    first = files[0]()
    keys = Keys(first.keys, first.origin)

    def joined(file: PredictionFile) -> list[Column]:
        if len(file.keys[0]) > len(keys):  # It has a repeat, or else a key that the first file lacks.
            Keys(file.keys, file.origin).rows_in(keys.columns(), keys.origin)
        return columns_of(file, keys, keys.rows_in(file.keys, file.origin), [target, *copies])

    columns = chain(joined(first), *parallel_map(lambda read: joined(read()), files[1:]))
    return TestFiles(keys, pair(names, list(columns)))

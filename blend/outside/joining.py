"""Other tools' predictions, by user and item, as columns of a `Blend`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from base_models.core import BlendError, Doubles, Longs, Pairs
from blend.outside.audit import enforce, in_sample_findings, near_duplicates, sample
from blend.outside.files import Layout, Sources, readers
from blend.outside.keys import Keys, describe_key
from blend.outside.naming import Column, columns_of, named, pair
from blend.outside.unfilled import unfilled_findings
from blend.progress import Progress
from blend.stackers.out_of_fold import OutOfFold
from blend.tables import RatingTable
from blend.tables.names import plain

LookUp = Callable[[pl.Series, pl.Series], Doubles]
"""Another tool's predictions for user ids and item ids."""

_KEY = "user", "item"
_RATING = re.compile("(true)?ratings?|stars|rui|y|ytrue|true|truth|actual|target|label")


def read_outside(sources: Sources, names: Sequence[str] | None = None) -> dict[str, LookUp]:
    """A look-up for each column of predictions. With `names`, the columns of a trained blend are found."""
    columns = _read_columns(sources, "test")
    if names is None or not columns:
        return {name: partial(_look_up, column) for name, column in named(columns).items()}
    if not names:
        raise BlendError("This blend was trained without outside predictions, and cannot use them.")
    pairing = pair(names, columns)
    if len(pairing.guessed) > 1:
        raise BlendError(
            f"The names of the outside files do not tell which is which. Name them after: {', '.join(names)}."
        )
    return {name: partial(_look_up, pairing.columns[name]) for name in names}


@dataclass(eq=False)
class OutsideColumns:
    """Out-of-fold columns on their way into a blend of `table`, with the checks that training runs."""

    table: RatingTable
    sources: Sources
    allow_suspect: bool
    progress: Progress

    def __post_init__(self) -> None:
        self._columns = dict(sorted(named(_read_columns(self.sources, "oof")).items()))
        if any("#" in name for name in self._columns):
            raise BlendError("Outside files, or their columns, need distinct names, such as svd_oof.csv.")
        self.look_ups: dict[str, Callable[[Pairs], Doubles]] = {
            name: partial(self._by_code, column) for name, column in self._columns.items()
        }

    def check_folds(self, held_out: Sequence[Longs], scheme: str) -> None:
        """Before any model is trained: every held-out row needs a prediction, made from the same cut."""
        if not self._columns:
            return
        pairs, findings = self.table.ratings.pairs, []
        wanted = np.concatenate(held_out)
        unwanted = np.setdiff1d(np.arange(*sample(len(pairs)).indices(len(pairs))), wanted)
        advice = f"Make it from `blend folds --validation {scheme}`, with this run's seed and recipe."
        for column in self._columns.values():
            _rows(column, self._ids(pairs.take(wanted)), advice)
            found = column.keys.find(self._ids(pairs.take(unwanted))) >= 0
            if scheme != "random" and len(found) and found.mean() > 0.5:
                findings.append(
                    f"{column.place} predicts ratings that validation {scheme!r} never holds out, so its "
                    f"model has probably seen later ratings than the blend's own. {advice} If it comes from "
                    "random folds, train with --validation random."
                )
        for note in enforce(findings, self.allow_suspect):
            self.progress.say(note)

    def audit(self, oof: OutOfFold) -> None:
        """Before any stacker is fitted: set the columns against the blend's own models."""
        if not self._columns:
            return
        oof = oof.take(oof.probe)
        places = {oof.model_names.index(name): column.place for name, column in self._columns.items()}
        predictions = oof.objective.inverse_link(oof.predictions)
        findings = unfilled_findings(predictions, oof.targets, places)
        findings += in_sample_findings(predictions, oof.targets, [oof.users, oof.items], places)
        repeats = near_duplicates(predictions, oof.targets, oof.model_names)
        for note in enforce(findings, self.allow_suspect) + repeats:
            self.progress.say(note)

    def _ids(self, pairs: Pairs) -> list[pl.Series]:
        return [self.table.users.decode(pairs.users), self.table.items.decode(pairs.items)]

    def _by_code(self, column: Column, pairs: Pairs) -> Doubles:
        return _look_up(column, *self._ids(pairs))


def _read_columns(sources: Sources, role: str) -> list[Column]:
    columns = []
    for read in readers(sources, role, Layout(_KEY)):
        file = read()
        keys = Keys(file.keys, file.origin)
        ratings = [name for name in file.columns if _RATING.fullmatch(plain(name))]
        columns += columns_of(file, keys, keys.order, ratings)
    return columns


def _look_up(column: Column, users: pl.Series, items: pl.Series) -> Doubles:
    return column.values[_rows(column, [users, items], "It needs a row for every pair that is scored.")]


def _rows(column: Column, ids: Sequence[pl.Series], advice: str) -> Longs:
    rows = column.keys.find(ids)
    if len(missing := np.flatnonzero(rows < 0)):
        example = describe_key([each.alias(name) for each, name in zip(ids, _KEY, strict=True)], missing[0])
        raise BlendError(f"{column.keys.origin} lacks {len(missing):,} pair(s), such as {example}. {advice}")
    return rows

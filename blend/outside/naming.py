"""Naming columns of predictions, and pairing them with the columns of the same models in other files."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from base_models.core import BlendError, Codes, Doubles, parallel_map
from blend.outside.files import PredictionFile, model_name, words
from blend.outside.keys import Keys

UNNAMED = "prediction"


@dataclass(eq=False)
class Column:
    """One model's predictions, in the order of its `keys`."""

    place: str
    """The file, and the header too where the file has several."""
    names: list[str]
    """What it could be called, from the shortest to the most distinct."""
    values: Doubles
    keys: Keys
    by_position: bool = False
    picked_by: frozenset[str] = frozenset()
    """The names by which a caller may pick it."""


@dataclass
class Pairing:
    columns: dict[str, Column] = field(default_factory=dict)
    guessed: list[str] = field(default_factory=list)
    """The names that found their column by order alone."""
    notes: list[str] = field(default_factory=list)


def columns_of(file: PredictionFile, keys: Keys, rows: Codes, skipped: Iterable[str] = ()) -> list[Column]:
    """The file's columns, sorted by key. Those `skipped` are left out, unless there is no other."""
    headers = [header for header in file.columns if header not in skipped] or list(file.columns)
    title, folder = model_name(file.title), model_name(file.folder)
    in_order = np.array_equal(rows, np.arange(len(rows)))

    def column(header: str) -> Column:
        own = model_name(header)
        if len(headers) == 1:
            own = own if own != "0" else ""  # What an array's only column is called.
            names, place = [title, own, "_".join(filter(None, [folder, title]))], file.origin
        else:
            own = own or header.casefold()
            names, place = [own, f"{title or folder}_{own}".strip("_")], f"{file.origin}, column {header!r},"
        names = [name for name in names if name] or [UNNAMED]
        values = file.columns[header]
        if not in_order:  # In place, so that the file is never in memory twice.
            values[: len(rows)] = values.take(rows)
        return Column(
            place,
            names,
            values[: len(rows)],
            keys,
            not file.keys,
            file.picked_by | {header, model_name(header)},
        )

    return parallel_map(column, headers)


def is_copy(values: Doubles, targets: Doubles) -> bool:
    """Whether a column is the target, allowing for rounding to float32."""
    tolerance = np.minimum(1e-6 * np.abs(targets), 1e-3 * targets.std()) if values.any() else 0
    return bool((np.abs(values - targets) <= tolerance).all())


def named(columns: Sequence[Column]) -> dict[str, Column]:
    """Each column under its first name that no other could have, or else under a number."""
    counts = Counter(name for column in columns for name in set(column.names))
    found: dict[str, Column] = {}
    for number, column in enumerate(columns, 1):
        name = next((name for name in column.names if counts[name] == 1), None)
        found[name or f"{UNNAMED}#{number}"] = column
    return found


def pair(names: Sequence[str], columns: Sequence[Column], spare: bool = False) -> Pairing:
    """A column for each of `names`: by name where that is unambiguous, and otherwise in the order given.

    With `spare`, columns may be left over.
    """
    pairing, free = Pairing(), named(columns)

    def claim(matches: Callable[[str, str], bool]) -> list[str]:
        waiting = [name for name in names if name not in pairing.columns and "#" not in name]
        links = [(name, label) for name in waiting for label in free if matches(name, label)]
        by_name, by_label = (Counter(link[side] for link in links) for side in (0, 1))
        unique = {name: label for name, label in links if by_name[name] == by_label[label] == 1}
        pairing.columns |= {name: free.pop(label) for name, label in unique.items()}
        return list(unique)

    claim(lambda name, label: name == label)
    claim(lambda name, label: name in free[label].names)
    inexact = claim(_one_extends_the_other)
    pairing.guessed = [name for name in names if name not in pairing.columns]
    free = {} if spare and not pairing.guessed else free
    both_named = _any_named(pairing.guessed) and _any_named(free)
    if len(pairing.guessed) != len(free) or (pairing.columns and both_named):
        faults = [f"there are no predictions for {', '.join(pairing.guessed)}"] * bool(pairing.guessed)
        faults += [f"{column.place.rstrip(',')} belongs to no out-of-fold column" for column in free.values()]
        raise BlendError(
            f"The files do not pair up: {'; '.join(faults)}. Give each model's files the same name, "
            "such as svd_oof.csv and svd_test.csv."
        )
    pairing.columns |= dict(zip(pairing.guessed, free.values(), strict=True))
    for how, chosen in ("a similar name", inexact), ("order", pairing.guessed):
        pairing.notes += [
            f"{name} was paired with {pairing.columns[name].place.rstrip(',')} by {how}." for name in chosen
        ]
    return pairing


def _one_extends_the_other(name: str, label: str) -> bool:
    short, long = sorted([set(words(name)), set(words(label))], key=len)
    return short <= long and _any_named([name]) and _any_named([label])


def _any_named(names: Iterable[str]) -> bool:
    return any(name.partition("#")[0] != UNNAMED for name in names)

"""Stacking other tools' prediction files, for any regression task."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from base_models.core import BlendError, Doubles, parallel_map, serial_blas, thread_budget
from blend import stackers
from blend.ensemble.inputs import as_matrix
from blend.outside import drift
from blend.outside.audit import enforce, in_sample_findings, near_duplicates, sample
from blend.outside.files import PredictionFile, Sources, listed, read_file, readers
from blend.outside.keys import Keys
from blend.outside.naming import Column, columns_of, is_copy, named
from blend.outside.paired import TestFiles, read_tests
from blend.outside.saved import Stack
from blend.stackers import Greedy, Linear, Mean, OutOfFold, Stacker, as_stacker
from blend.stackers.leaderboard import build_leaderboard
from blend.tables import Source

_MIN_ROWS = 10
_FLEXIBLE_CELLS = 10_000_000
_REFERENCE_ROWS = 5000


def stack(
    truth: Source,
    *,
    on: str | Sequence[str],
    target: str,
    oof: Sources,
    test: Sources = (),
    stacker: Stacker | str | None = None,
    clip: tuple[float, float] | None = None,
    allow_suspect: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Stack:
    """Audit the out-of-fold predictions of `truth`'s `target`, fit stackers on them, and blend `test`.

    Args:
        truth: A path or a table with the key and the target.
        on: The key, by which rows are joined: one column, or several.
        target: The column to predict.
        oof, test: Files, folders or tables of predictions: one, a list, or a dict by name.
        stacker: A stacker or its name. By default every one is tried.
        clip: Bounds on the result. By default, each end of the targets' range at which they pile up.
        allow_suspect: Go on in spite of what the audit finds.
        random_state: The seed of every random choice.
        n_jobs: Threads, by default one per core.

    Returns:
        The fitted `Stack`, with the `predictions` for `test`.

    Raises:
        BlendError: If a file is unreadable, lacks or repeats a key, does not pair up, or fails the audit.
    """
    on = [part.strip() for name in ([on] if isinstance(on, str) else on) for part in name.split(",")]
    if not on or len({*on, target, "prediction"}) < len(on) + len({target, "prediction"}):
        raise BlendError("The key needs distinct columns, other than the target and `prediction`.")
    if clip and not clip[0] < clip[1]:
        raise BlendError(f"Cannot clip from {clip[0]:g} to {clip[1]:g}. Give the low end first.")
    chosen = None if stacker in (None, "auto") else as_stacker(stacker)
    with thread_budget(n_jobs), serial_blas:
        held, keys, places, copies = _read_held_out(truth, on, target, oof)
        names = list(places)
        tests = read_tests(test, on, target, names, copies) if listed(test, "test") else None
        notes = _audit(held, keys, [places[name] for name in held.model_names], tests, allow_suspect)

        usable = (chosen or every_stacker(*held.predictions.shape)).usable(notes.append)
        fitted = usable.unfitted(random_state=random_state)
        with tests.spilled_to_disk() if tests else nullcontext():
            routes = {"main": fitted.fit_and_validate(held)}
        linear = _linear_part(fitted) or Linear(random_state=random_state).fit(held)
        low, high = clip or _evident_bounds(held.targets)
        result = Stack(
            on=on,
            target=target,
            names=names,
            copies=copies,
            objective=held.objective,
            stacker=fitted,
            bounds=(float(low), float(high)),
            reference=held.predictions[sample(len(held), _REFERENCE_ROWS)].copy(),
            unit=float(held.targets.std()),
            leaderboard=build_leaderboard(held, routes, names, lambda values: values.clip(low, high), {}),
            weights=dict(zip(held.model_names, linear.weights_.tolist(), strict=True)),
            intercept=linear.intercept_,
            notes=notes,
        )
        return replace(result, predictions=result.blend(tests)) if tests else result


def every_stacker(n_rows: int, n_columns: int) -> stackers.Auto:
    """On a large table the flexible stackers learn from a sample, which bounds their time and memory."""
    share = _FLEXIBLE_CELLS / (n_rows * (n_columns + 30))
    flexible: list[Stacker] = [
        stackers.Binned(),
        stackers.FeatureWeighted(),
        stackers.GBDT(),
        stackers.Neural(),
    ]
    if share < 1:
        flexible = [
            stackers.Bagged(name=each.label, stacker=each, n_bags=1, share=share) for each in flexible
        ]
    bagged = stackers.Bagged(n_bags=3, share=min(share, 0.6))
    return stackers.Auto(stackers=[Linear(), Mean(), Greedy(), *flexible, bagged])


def _read_held_out(
    truth: Source, on: list[str], target: str, sources: Sources
) -> tuple[OutOfFold, Keys, dict[str, str], list[str]]:
    """The joined rows, their keys, the columns' places in the order given, and the target's copies."""
    answers = read_file(truth, on, "the truth", target=target, alone=True)
    keys = Keys(answers.keys, answers.origin)
    targets = next(iter(answers.columns.values()))[keys.order]
    if len(keys) < _MIN_ROWS:
        raise BlendError(f"Stacking needs at least {_MIN_ROWS} rows, and {keys.origin} has {len(keys)}.")
    copies: set[str] = set()

    def joined(file: PredictionFile) -> list[Column]:
        rows = keys.rows_in(file.keys, file.origin)
        some = sample(len(rows))
        own = {name for name, values in file.columns.items() if is_copy(values[rows[some]], targets[some])}
        if own == set(file.columns) and Path(file.origin).resolve() == Path(keys.origin).resolve():
            return []  # The truth lies in the same folder.
        copies.update(own)
        return columns_of(file, keys, rows, own)

    found = list(chain(*parallel_map(lambda read: joined(read()), readers(sources, "oof", on, target))))
    if not found:
        raise BlendError("There is nothing to stack. Give out-of-fold predictions with --oof.")
    columns = named(found)
    # The columns' own errors set their order, so that the order of the files cannot change a rounding.
    order = sorted(columns, key=lambda name: (np.square(columns[name].values - targets).sum(), name))
    held = OutOfFold.of_columns(
        order,
        as_matrix([columns[name].values for name in order], np.float64),
        targets=targets,
        groups=keys.codes[0],
        probe=np.ones(len(keys), bool),
        users=keys.codes[0],
        items=keys.codes[-1],
        times=np.zeros(len(keys), np.int64),
        folds=np.zeros(len(keys), np.int32),
    )
    return held, keys, {name: column.place for name, column in columns.items()}, sorted(copies)


def _audit(held: OutOfFold, keys: Keys, places: list[str], tests: TestFiles | None, allow: bool) -> list[str]:
    names, notes, unlike, test = held.model_names, [], [], None
    if tests:
        rows, test_rows = sample(len(held)), sample(len(tests.keys))
        before, test = held.predictions[rows], tests.matrix(names, test_rows)
        ids = []
        if len(keys.codes) > 1:
            test_ids = keys.encode([column[test_rows] for column in tests.keys.columns()])
            ids = [(own[rows], other) for own, other in zip(keys.codes, test_ids, strict=True)]
        notes = tests.pairing.notes + enforce(tests.mispaired(names, before, test, ids), allow)
        unit = float(held.targets.std())
        signs = dict(drift.shifts(before, test, unit)) or dict(drift.distance_changes(before, test, unit))
        unlike = tests.drifted(names, places, signs)
    leaks = in_sample_findings(held.predictions, held.targets, keys.codes, dict(enumerate(places)), test)
    return notes + enforce(leaks or unlike, allow) + near_duplicates(held.predictions, held.targets, names)


def _linear_part(stacker: Stacker) -> Linear | Mean | Greedy | None:
    """The stacker itself, if it is one weight for each model."""
    members = getattr(stacker, "members_", [stacker])
    return members[0] if len(members) == 1 and isinstance(members[0], Linear | Mean | Greedy) else None


def _evident_bounds(targets: Doubles) -> tuple[float, float]:
    def piled(end: float) -> bool:
        return bool(np.count_nonzero(targets == end) >= max(10, len(targets) / 100))

    low, high = float(targets.min()), float(targets.max())
    return low if piled(low) else -np.inf, high if piled(high) else np.inf

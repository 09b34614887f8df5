"""Stacking other tools' prediction files, for a number or for two classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from base_models.core import BlendError, Doubles, serial_blas, thread_budget
from blend import stackers
from blend.outside import drift
from blend.outside.audit import enforce, in_sample_findings, near_duplicates, sample
from blend.outside.files import Layout, Sources, files_of, listed
from blend.outside.held_out import HeldOut, read_held_out
from blend.outside.paired import TestFiles, read_tests
from blend.outside.saved import Stack, audited_scale
from blend.outside.shuffled import shuffled_columns
from blend.outside.unfilled import unfilled_findings
from blend.report.gain import Gain
from blend.stackers import Greedy, Linear, Mean, OutOfFold, Single, Stacker, as_stacker
from blend.stackers.binary import LogLoss, are_probabilities, is_binary
from blend.stackers.leaderboard import build_leaderboard
from blend.stackers.metrics import OBJECTIVES, Metric, require_metric
from blend.stackers.objective import Objective
from blend.storage.atomic import PathLike
from blend.tables import Source
from blend.tables.writing import check_table_output, write_table

_FLEXIBLE_CELLS = 6_000_000
_REFERENCE_ROWS = 5000


def stack(
    truth: Source,
    *,
    on: str | Sequence[str] = (),
    target: str | None = None,
    oof: Sources,
    test: Sources = (),
    metric: Metric | None = None,
    weight: str | None = None,
    group: str | None = None,
    by_row: bool = False,
    columns: str | Sequence[str] = (),
    encoding: str | None = None,
    stacker: Stacker | str | None = None,
    clip: tuple[float, float] | None = None,
    oof_output: PathLike | None = None,
    allow_suspect: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Stack:
    """Audit the out-of-fold predictions of `truth`'s `target`, fit stackers on them, and blend `test`.

    Args:
        truth: A path or a table with the key and the target.
        on: The key, by which rows are joined: one column, or several.
        target: The column to predict. An array of targets needs none.
        oof, test: Files, folders, tables or arrays of predictions: one, a list, or a dict by name.
        metric: "rmse", "mae", "logloss" or "auc". By default "logloss" for probabilities of a target that is
            0 or 1, and otherwise "rmse".
        weight, group: Columns of `truth`: how much each row counts, and which rows are left out together.
        by_row: Pair what has no key by position.
        columns: The only columns or files to stack, by name.
        encoding: That of text files.
        stacker: A stacker or its name. By default several are fitted, and combined.
        clip: Bounds on the result. By default, each end of the targets' range at which they pile up.
        oof_output: A file for the blend's own out-of-fold predictions.
        allow_suspect: Go on in spite of what the audit finds.
        random_state: The seed of every random choice.
        n_jobs: Threads, by default one per core.

    Returns:
        The fitted `Stack`, with the `predictions` for `test`.

    Raises:
        BlendError: If a file is unreadable, lacks or repeats a key, does not pair up, or fails the audit; or
            if the target does not suit the metric.
    """
    layout = Layout(on := _names(on), target, weight, group, _names(columns), by_row, encoding)
    if not (on or by_row):
        raise BlendError("Name the key with --on, or pass --by-row if all files have the rows in one order.")
    if len({*on, target, "prediction"}) < len(on) + len({target, "prediction"}):
        raise BlendError("The key needs distinct columns, other than the target and `prediction`.")
    if clip and not clip[0] < clip[1]:
        raise BlendError(f"Cannot clip from {clip[0]:g} to {clip[1]:g}. Give the low end first.")
    require_metric(metric)
    if oof_output is not None:
        check_table_output(oof_output, [truth, *files_of(oof, "oof"), *files_of(test, "test")])
    chosen = None if stacker in (None, "auto") else as_stacker(stacker)
    with thread_budget(n_jobs), serial_blas:
        held = read_held_out(truth, oof, layout)
        objective, names = _objective(metric, held), list(held.places)
        tests = read_tests(test, layout, names, held.skipped) if listed(test, "test") else None
        notes = held.notes + _audit(held, objective, tests, allow_suspect)
        reference = held.predictions[sample(len(held.targets), _REFERENCE_ROWS)].copy()
        rows, keys, skipped = _out_of_fold(held, objective), held.keys, held.skipped
        del held

        usable = (chosen or every_stacker(*rows.predictions.shape)).usable(notes.append)
        fitted, (low, high) = usable.unfitted(random_state=random_state), clip or _evident_bounds(rows)
        validation = fitted.fit_and_validate(rows)
        if oof_output is not None:
            values = rows.predicted(fitted.out_of_fold(rows)).clip(low, high)
            write_table(oof_output, pl.DataFrame([*keys.columns(), pl.Series("prediction", values)]))
        linear = _linear_part(fitted) or Linear(random_state=random_state).fit(rows)
        leaderboard = build_leaderboard(
            rows, {"main": validation}, names, lambda own: own.clip(low, high), {}
        )
        gain = Gain.of(rows, validation, leaderboard, lambda own: own.clip(low, high))
        result = Stack(
            on=list(on),
            target=target,
            names=names,
            copies=skipped,
            picks=list(layout.picks),
            by_row=by_row,
            objective=objective,
            stacker=fitted,
            bounds=(float(low), float(high)),
            reference=reference,
            unit=_unit(objective, rows.targets),
            leaderboard=leaderboard,
            weights=dict(zip(rows.model_names, linear.weights_.tolist(), strict=True)),
            intercept=linear.intercept_,
            notes=notes,
            judged=gain.to_state(),
        )
        return replace(result, predictions=result.blend(tests)) if tests else result


def every_stacker(n_rows: int, n_columns: int) -> stackers.Combined:
    """Their combination is more accurate than any choice of one, most of all on few rows.

    On a large table the flexible stackers learn from a sample, which bounds their time and memory, and are
    kept only if they gain.
    """
    flexible = [stackers.Binned(), stackers.FeatureWeighted(), stackers.GBDT(), stackers.Neural()]
    if n_rows <= (most_rows := _FLEXIBLE_CELLS // (n_columns + 30)):
        simple = [Linear(), Linear(name="non_negative", non_negative=True), Greedy(), Single()]
        return stackers.Combined(stackers=[*simple, *flexible])
    on_sample = stackers.Bagged(n_bags=1, share=1, most_rows=most_rows)
    sampled = [on_sample.unfitted(name=each.label, stacker=each) for each in flexible]
    return stackers.Auto(stackers=[Linear(), Greedy(), *sampled])


def _names(given: str | Sequence[str]) -> list[str]:
    return [
        part.strip() for name in ([given] if isinstance(given, str) else given) for part in name.split(",")
    ]


def _objective(metric: str | None, held: HeldOut) -> Objective:
    targets, probabilities = held.targets, are_probabilities(held.predictions)
    if (
        probabilities.all()
        and targets.max() >= 2
        and not (targets % 1).any()
        and targets.mean() > held.predictions.mean() + 0.4
    ):
        raise BlendError(
            f"The predictions are probabilities, but the target has {len(np.unique(targets)):,} classes. "
            "Give two classes as 0 and 1, or take each class against the rest."
        )
    kind = OBJECTIVES[metric or ("logloss" if is_binary(targets) and probabilities.all() else "rmse")]
    objective = kind.of(targets, held.predictions)
    if kind is LogLoss and not probabilities.all():
        raise BlendError(
            f"{held.places[held.names[probabilities.argmin()]]} has values outside 0 to 1, and log loss "
            "needs probabilities. Convert them, or pass --metric auc, which takes any scores."
        )
    return objective


def _out_of_fold(held: HeldOut, objective: Objective) -> OutOfFold:
    n_rows = len(held.targets)
    return OutOfFold.of_columns(
        held.names,
        objective.link(held.predictions),
        targets=held.targets,
        objective=objective,
        groups=held.groups,
        weights=held.weights,
        probe=np.ones(n_rows, bool),
        users=held.keys.codes[0],
        items=held.keys.codes[-1],
        times=np.zeros(n_rows, np.int64),
        folds=np.zeros(n_rows, np.int32),
    )


def _audit(held: HeldOut, objective: Objective, tests: TestFiles | None, allow: bool) -> list[str]:
    names, keys, targets, rows = held.names, held.keys, held.targets, sample(len(held.targets))
    predictions, places = audited_scale(objective, held.predictions), [held.places[name] for name in names]
    shuffled = [
        f"{places[column]} looks shuffled: it has nothing to do with the target. Save it in the truth's "
        "order, or with a key."
        for column in shuffled_columns(predictions[rows], targets[rows], held.by_position)
    ]
    unfilled = unfilled_findings(held.predictions, targets, dict(enumerate(places)))
    notes, unlike, test = enforce(shuffled or held.errors_among_columns() or unfilled, allow), [], None
    if tests:
        test_rows = sample(len(tests.keys))
        before, test = predictions[rows], audited_scale(objective, tests.matrix(names, test_rows))
        ids = []
        if len(keys.codes) > 1 and len(tests.keys.codes) > 1:
            test_ids = keys.encode([column[test_rows] for column in tests.keys.columns()])
            ids = [(own[rows], other) for own, other in zip(keys.codes, test_ids, strict=True)]
        misplaced = tests.mispaired(names, before, test, ids) or tests.shuffled(names, before, test)
        notes += tests.pairing.notes + enforce(misplaced, allow)
        unit = _unit(objective, targets)
        signs = dict(drift.shifts(before, test, unit)) or dict(drift.distance_changes(before, test, unit))
        unlike = tests.drifted(names, places, signs)
    leaks = in_sample_findings(predictions, targets, keys.codes, dict(enumerate(places)), test)
    return notes + enforce(leaks or unlike, allow) + near_duplicates(predictions, targets, names)


def _unit(objective: Objective, targets: Doubles) -> float:
    """What a drift is measured in. A rare class has a tiny deviation, but its probabilities do not."""
    return 0.5 if isinstance(objective, LogLoss) else float(targets.std())


def _linear_part(stacker: Stacker) -> Linear | Mean | Greedy | Single | None:
    """The stacker itself, if it is one weight for each model."""
    members = getattr(stacker, "members_", [stacker])
    return (
        members[0] if len(members) == 1 and isinstance(members[0], Linear | Mean | Greedy | Single) else None
    )


def _evident_bounds(rows: OutOfFold) -> tuple[float, float]:
    targets = rows.targets

    def piled(end: float) -> bool:
        return bool(np.count_nonzero(targets == end) >= max(10, len(targets) / 100)) and not isinstance(
            rows.objective, LogLoss
        )

    low, high = float(targets.min()), float(targets.max())
    return low if piled(low) else -np.inf, high if piled(high) else np.inf

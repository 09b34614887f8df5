"""`Stack`: a stacker fitted on prediction files, which scores later ones."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from base_models.core import BlendError, Doubles, even_blocks, parallel_map
from blend.outside.audit import enforce, sample
from blend.outside.drift import distance_changes
from blend.outside.files import Layout, Sources
from blend.outside.paired import TestFiles, read_tests
from blend.report.gain import Gain
from blend.report.page import write_stack_report
from blend.stackers import Stacker
from blend.stackers.binary import AUC
from blend.stackers.leaderboard import as_leaderboard
from blend.stackers.objective import Objective
from blend.stackers.out_of_fold import StackerInputs
from blend.storage.artifact import read_artifact, read_manifest, write_artifact
from blend.storage.atomic import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Stack:
    """A stacker fitted on prediction files by `blend.stack`.

    Attributes:
        on, target: The key's columns, and the column that is predicted.
        names: The models, in the order given.
        copies: Headers under which files repeated the target or gave errors.
        picks, by_row: The `columns` and `by_row` that it was fitted with.
        objective, stacker, bounds: The loss, what was fitted to it, and the ends that results are clipped to.
        reference, unit: A sample of the out-of-fold predictions and the target's deviation, for later audits.
        leaderboard: Each model's and stacker's errors, on rows that it did not fit.
        weights, intercept: The stacker's own if it is linear, and otherwise the ridge's that it improves on.
        notes: What the audit reports without stopping.
        judged: What the report needs of the leaderboard's rows.
        predictions: The key and `prediction` for the test files, in the order of the key.
    """

    on: list[str]
    target: str | None
    names: list[str]
    copies: list[str]
    objective: Objective
    stacker: Stacker
    bounds: tuple[float, float]
    reference: Doubles
    unit: float
    leaderboard: pl.DataFrame
    weights: dict[str, float]
    intercept: float
    notes: list[str]
    picks: list[str] = field(default_factory=list)
    by_row: bool = False
    judged: dict[str, Any] | None = None
    predictions: pl.DataFrame | None = None

    def predict(self, test: Sources, *, allow_suspect: bool = False) -> pl.DataFrame:
        """The key and `prediction` for `test`, later files of the same models, in the order of the key.

        Raises `BlendError` if the files do not pair up or, unless `allow_suspect`, if they fail the audit.
        """
        predictions = self.applied(test, allow_suspect=allow_suspect).predictions
        assert predictions is not None
        return predictions

    def applied(self, test: Sources, *, allow_suspect: bool = False) -> Self:
        """A copy whose `predictions` and `notes` are of these files."""
        layout, names = Layout(self.on, self.target, picks=self.picks, by_row=self.by_row), list(self.weights)
        tests = read_tests(test, layout, self.names, self.copies)
        before, some = (
            audited_scale(self.objective, each)
            for each in (self.reference, tests.matrix(names, sample(len(tests.keys))))
        )
        findings = tests.mispaired(names, before, some) or tests.shuffled(names, before, some)
        findings = findings or tests.drifted(names, names, dict(distance_changes(before, some, self.unit)))
        notes = tests.pairing.notes + enforce(findings, allow_suspect)
        return replace(self, notes=notes, predictions=self.blend(tests))

    def blend(self, tests: TestFiles) -> pl.DataFrame:
        names = list(self.weights)

        def of_block(block: tuple[int, int]) -> Doubles:
            linked = self.objective.link(tests.matrix(names, slice(*block)))
            blended = self.stacker.predict(StackerInputs.of_columns(names, linked))
            return self.objective.rounded(self.objective.response(blended))

        values = np.concatenate(parallel_map(of_block, even_blocks(len(tests.keys))))
        return pl.DataFrame([*tests.keys.columns(), pl.Series("prediction", values.clip(*self.bounds))])

    def describe(self) -> dict[str, Any]:
        """What the manifest tells people and other programs."""
        return {
            "type": "stack",
            "models": self.names,
            "on": self.on,
            "target": self.target,
            "metric": self.objective.kind,
            "stacker": self.leaderboard.filter(role="stacker", used=True)["name"].item(),
            "weights": self.weights,
            "intercept": self.intercept,
            "clip": [end if np.isfinite(end) else None for end in self.bounds],
            "notes": self.notes,
            "leaderboard": self.leaderboard.to_dicts(),
        }

    def report(self, path: PathLike, *, inputs: Iterable[object] = ()) -> None:
        """Write one self-contained HTML page to `path`, on whether blending paid."""
        gain = Gain.from_state(self.judged, self.objective) if self.judged else None
        write_stack_report(self.describe(), self.objective, gain, path, inputs)

    def save(self, folder: PathLike, *, inputs: Iterable[object] = ()) -> None:
        """Write the artifact to `folder`, whole or not at all. Raises `BlendError` if that is in `inputs`."""
        content = {each.name: getattr(self, each.name) for each in fields(self)}
        del content["leaderboard"], content["predictions"]
        write_artifact(folder, content, self.describe(), inputs=inputs)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """The stack saved in `folder`. Raises `BlendError` if there is none, or if it is damaged."""
        if read_manifest(folder).get("type") != "stack":
            raise BlendError(f"{folder} holds a blend of rating models. Use it with `blend score`.")
        content, manifest = read_artifact(folder)
        return cls(**content, leaderboard=as_leaderboard(manifest["leaderboard"]))

    def __repr__(self) -> str:
        return f"<Stack of {', '.join(self.names)}>"


def audited_scale(objective: Objective, predictions: Doubles) -> Doubles:
    """The predictions in the target's units. Scores that only give an order become probabilities."""
    has_scores = isinstance(objective, AUC) and objective.scales
    return objective.inverse_link(objective.link(predictions)) if has_scores else predictions

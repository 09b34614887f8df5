"""The contract of a stacker."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from base_models.core import BlendError, Component, Doubles, Longs, parallel_map, serial_blas
from blend.stackers.out_of_fold import OutOfFold, StackerInputs
from blend.stackers.splits import JUDGED_ROWS, make_splits, rows_fitted


class CrossValidation(NamedTuple):
    """Predictions for `rows` of an `OutOfFold`, from stackers that had not fitted them."""

    rows: Longs
    candidates: dict[str, Doubles]
    chosen: str
    served: Doubles
    """The chosen candidate's, except where a query would be routed elsewhere."""


class Stacker(Component, kind="_Stacker"):
    """Learns to combine base predictions. Write `_fit` and `_predict`; state is kept as in a `Model`.

    Args:
        name: The stacker's name on the leaderboard. By default, its kind.
        random_state: The seed of its random choices.
    """

    name: str | None = None
    random_state: int = 0

    @property
    def label(self) -> str:
        return self.name or self.kind

    @property
    def reads_features(self) -> bool:
        """Whether the fitted stacker looks at meta-features. If not, scoring skips them."""
        return True

    def fit(self, oof: OutOfFold) -> Self:
        """Learn from the held-out rows `oof`, and return this stacker."""
        self._remember_columns(oof)
        with serial_blas:
            self._fit(oof)
        return self

    def fit_and_validate(self, oof: OutOfFold) -> CrossValidation:
        """Fit on all of `oof`, and return how copies predicted the parts that they left out."""
        rows, candidates, _ = cross_validate([self], oof, self.random_state)
        self.fit(oof)
        return CrossValidation(rows, candidates, self.label, candidates[self.label])

    def out_of_fold(self, oof: OutOfFold) -> Doubles:
        """For every row of `oof`, the prediction of a copy of this fitted stacker that left its group out."""
        rows, candidates, _ = cross_validate([self], oof, self.random_state, None)
        return candidates[self.label][np.argsort(rows)]

    def predict(self, inputs: StackerInputs) -> Doubles:
        """Blend each row, without clipping. A row's result never depends on the other rows.

        Raises:
            BlendError: If `inputs` has other columns than the stacker was fitted on.
        """
        other_features = self.reads_features and inputs.feature_names != self.feature_names_
        if other_features or inputs.model_names != self.model_names_:
            raise BlendError(f"The {self.label} stacker was fitted on other columns than it was given.")
        return self._predict(inputs)

    def usable(self, say: Callable[[str], None]) -> Self:
        """The stacker without the parts that this machine cannot fit. Raises `BlendError` if none is left."""
        return self

    def seconds(self, n_rows: int) -> float:
        """Roughly what `fit` takes on one core, for planning a run."""
        return 1.5e-6 * n_rows

    def validation_seconds(self, n_rows: int) -> float:
        """The same for `fit_and_validate`."""
        return self.seconds(rows_fitted(n_rows) + n_rows)

    def _remember_columns(self, oof: OutOfFold) -> None:
        self.model_names_, self.feature_names_ = oof.model_names, oof.feature_names

    def _fit(self, oof: OutOfFold) -> None:
        raise NotImplementedError

    def _predict(self, inputs: StackerInputs) -> Doubles:
        raise NotImplementedError


def cross_validate(
    stackers: Sequence[Stacker], oof: OutOfFold, seed: int, judged_rows: int | None = JUDGED_ROWS
) -> tuple[Longs, dict[str, Doubles], list[list[Stacker]]]:
    """The judged rows, each stacker's predictions for them from fits that left them out, and those fits."""
    splits = make_splits(oof, seed, judged_rows)

    def judge(task: tuple[Stacker, int]) -> tuple[Stacker, Doubles]:
        fit, judged = splits[task[1]]
        fitted = task[0].unfitted().fit(oof.take(fit))
        return fitted, fitted.predict(oof.take(judged))

    # Stackers are listed simplest first, so the slow ones start first.
    tasks = [(stacker, number) for stacker in reversed(stackers) for number in range(len(splits))]
    parts = dict(zip(tasks, parallel_map(judge, tasks), strict=True))
    found = {each.label: [parts[each, number] for number in range(len(splits))] for each in stackers}
    rows = np.concatenate([np.flatnonzero(each.judged) for each in splits])
    predictions = {label: np.concatenate([values for _, values in own]) for label, own in found.items()}
    return rows, predictions, [[fitted for fitted, _ in own] for own in found.values()]

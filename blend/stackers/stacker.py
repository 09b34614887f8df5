"""The contract of a stacker."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from base_models.core.arrays import Doubles, Longs
from base_models.core.component import Component
from base_models.core.errors import BlendError
from base_models.core.threads import parallel_map, serial_blas
from blend.out_of_fold import Evidence, OutOfFold
from blend.stackers.rounds import make_rounds


class Trial(NamedTuple):
    """Stackers' predictions for rows of an `OutOfFold` that they had not fitted."""

    rows: Longs
    predictions: dict[str, Doubles]
    chosen: str


class Stacker(Component):
    """Learns to combine base predictions. Write `_fit` and `_predict`; state is kept as in a `Model`."""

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
        self.model_names_, self.feature_names_ = oof.model_names, oof.feature_names
        with serial_blas:
            self._fit(oof)
        return self

    def fit_on_trial(self, oof: OutOfFold) -> Trial:
        """Fit on all of `oof`, and return how well copies did on parts that they left out."""
        rows, predictions = predict_unseen([self], oof, self.random_state)
        self.fit(oof)
        return Trial(rows, predictions, self.label)

    def predict(self, evidence: Evidence) -> Doubles:
        """Blend each row, without clipping. A row's result never depends on the other rows."""
        other_features = self.reads_features and evidence.feature_names != self.feature_names_
        if other_features or evidence.model_names != self.model_names_:
            raise BlendError(f"The {self.label} stacker was fitted on other columns than it was given.")
        return self._predict(evidence)

    def seconds(self, n_rows: int) -> float:
        """Roughly what `fit` takes on one core, for planning a run."""
        return 1.5e-6 * n_rows

    def _fit(self, oof: OutOfFold) -> None:
        raise NotImplementedError

    def _predict(self, evidence: Evidence) -> Doubles:
        raise NotImplementedError


def predict_unseen(
    stackers: Sequence[Stacker], oof: OutOfFold, seed: int
) -> tuple[Longs, dict[str, Doubles]]:
    """The judged rows, and each stacker's predictions for them from fits that left them out."""
    rounds = make_rounds(oof, seed)

    def judge(task: tuple[Stacker, int]) -> Doubles:
        stacker, (fit, judged) = task[0], rounds[task[1]]
        return stacker.unfitted().fit(oof.take(fit)).predict(oof.take(judged))

    # Stackers are listed simplest first, so the slow ones start first.
    tasks = [(stacker, number) for stacker in reversed(stackers) for number in range(len(rounds))]
    parts = dict(zip(tasks, parallel_map(judge, tasks), strict=True))
    rows = np.concatenate([np.flatnonzero(each.judged) for each in rounds])
    return rows, {s.label: np.concatenate([parts[s, n] for n in range(len(rounds))]) for s in stackers}

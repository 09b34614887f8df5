"""Stackers made of other stackers: a blend of them all, or the one that is expected to do best."""

from collections.abc import Callable
from typing import Annotated, Self

import numpy as np
import scipy
from pydantic import Field, InstanceOf, PositiveInt

from base_models.core import BlendError, Doubles, derive_seed, group_folds, parallel_map
from blend.stackers.gbdt import GBDT
from blend.stackers.linear import Linear
from blend.stackers.neural import Neural
from blend.stackers.objective import gain_in_standard_errors
from blend.stackers.out_of_fold import OutOfFold, StackerInputs
from blend.stackers.splits import JUDGED_ROWS, rows_fitted
from blend.stackers.stacker import CrossValidation, Stacker, cross_validate

_COMBINED = "combined"
_HALF_TRUSTED = 2.0  # A gain of this many standard errors is expected to keep half of its size.
_LEAST_GAIN = 1e-4  # As a share of the error. Less is not worth a slower stacker.
_PRIOR_ROWS = 20  # Stackers differ so little that their weights need a pull towards being equal.
_MIN_WEIGHT = 0.08  # A member with less is not worth its scoring time.


class Combined(Stacker, kind=_COMBINED):
    """A last linear blend of `stackers`, weighted on rows that they did not fit.

    The weights are non-negative and sum to 1, so the result lies between the members' predictions.

    Args:
        stackers: Simplest first.
        judged_rows: Only as many of five splits are fitted as it takes to judge this many rows.
        refit: If False, and one split is enough, trees and networks are kept as that split fitted them.
    """

    stackers: Annotated[list[InstanceOf[Stacker]], Field(min_length=1)] = Field(
        default_factory=lambda: [Linear(), GBDT(), Neural()]
    )
    judged_rows: PositiveInt = JUDGED_ROWS
    refit: bool = True

    def fit_and_validate(self, oof: OutOfFold) -> CrossValidation:
        self._remember_columns(oof)
        members = [
            s.unfitted(random_state=derive_seed(self.random_state, s.random_state)) for s in self.stackers
        ]
        labels = [member.label for member in members]
        if len({*labels, _COMBINED}) <= len(labels):
            raise BlendError(f"Stackers need distinct names, other than {_COMBINED!r}: {', '.join(labels)}.")
        rows, predictions, fits = cross_validate(members, oof, self.random_state, self.judged_rows)
        judged = oof.take(rows)
        columns = np.column_stack(list(predictions.values()))
        middle = np.median(columns, axis=1)
        residuals, curvatures = judged.quadratic(middle)
        errors = ((middle + residuals)[:, None] - columns) * (
            1 if curvatures is None else np.sqrt(curvatures)[:, None]
        )
        if len(members) > 1:
            folds = group_folds(judged.groups, 5, self.random_state, strict=True)
            by_fold = np.array([_convex_weights(errors[folds != fold]) for fold in range(5)])
            predictions[_COMBINED] = (columns * by_fold[folds]).sum(axis=1)

        self.chosen_ = self._choose(predictions, judged)
        weights = _convex_weights(errors) if self.chosen_ == _COMBINED else np.array(labels) == self.chosen_
        if np.count_nonzero(weights) == 1:
            self.chosen_ = labels[weights.argmax()]
        self.weights_ = weights[weights > 0].astype(np.float64)

        def kept(position: int) -> Stacker:
            member, (fitted, *others) = members[position], fits[position]
            as_it_is = not (self.refit or others) and isinstance(member, GBDT | Neural)
            return fitted if as_it_is else member.fit(oof)

        self.members_ = parallel_map(kept, np.flatnonzero(weights)[::-1].tolist())[::-1]
        return CrossValidation(rows, predictions, self.chosen_, predictions[self.chosen_])

    def out_of_fold(self, oof: OutOfFold) -> Doubles:
        weighted = zip(self.weights_, self.members_, strict=True)
        return np.asarray(sum(weight * member.out_of_fold(oof) for weight, member in weighted))

    @property
    def reads_features(self) -> bool:
        return any(member.reads_features for member in self.members_)

    def usable(self, say: Callable[[str], None]) -> Self:
        members = []
        for stacker in self.stackers:
            try:
                members.append(stacker.usable(say))
            except BlendError as error:
                if len(self.stackers) == 1:
                    raise
                say(f"Going on without the {stacker.label} stacker. {error}")
        return self.unfitted(stackers=members)

    def seconds(self, n_rows: int) -> float:
        n_fitted = rows_fitted(n_rows, self.judged_rows) + self.refit * n_rows
        return sum(stacker.seconds(n_fitted) for stacker in self.stackers)

    def validation_seconds(self, n_rows: int) -> float:
        return self.seconds(n_rows)

    def _choose(self, predictions: dict[str, Doubles], judged: OutOfFold) -> str:
        return list(predictions)[-1]

    def _fit(self, oof: OutOfFold) -> None:
        self.fit_and_validate(oof)

    def _predict(self, queries: StackerInputs) -> Doubles:
        weighted = zip(self.weights_, self.members_, strict=True)
        return np.asarray(sum(weight * member.predict(queries) for weight, member in weighted))


class Auto(Combined, kind="auto"):
    """Tries `stackers`, simplest first, and then their combination, on rows that they did not fit.

    One replaces the choice so far if its expected loss is lower. The gain that it shows is first shrunk by
    its standard error, counted over users and, after a cut in time, also over items.
    """

    def _choose(self, predictions: dict[str, Doubles], judged: OutOfFold) -> str:
        losses = {label: judged.losses(values) for label, values in predictions.items()}
        errors = {label: judged.objective.error(own) for label, own in losses.items()}
        chosen, *rivals = losses
        for rival in rivals:
            gains = [
                gain_in_standard_errors(losses[rival], losses[chosen], each) for each in judged.groupings
            ]
            trust = min(gains) ** 2 / (min(gains) ** 2 + _HALF_TRUSTED**2)
            if trust * (errors[chosen] - errors[rival]) > _LEAST_GAIN * errors[chosen]:
                chosen = rival
        return chosen


def _convex_weights(errors: Doubles) -> Doubles:
    """Non-negative weights that sum to 1 and minimise the square of the weighted error."""
    gram = np.einsum("ij,ik->jk", errors, errors)
    identity = np.eye(len(gram))
    prior = _PRIOR_ROWS / max(errors.size, 1)
    root = np.linalg.cholesky(gram / (np.trace(gram) or 1) + prior * identity)
    # Minimising w'Gw - 2 sum(w) over w >= 0 gives the constrained optimum, up to its scale.
    weights: Doubles = scipy.optimize.nnls(root.T, np.linalg.solve(root, np.ones(len(gram))))[0]
    weights[weights < min(_MIN_WEIGHT * weights.sum(), weights.max())] = 0
    return weights / float(weights.sum())

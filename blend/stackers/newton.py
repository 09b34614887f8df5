"""A linear model under any objective, by ridge regressions on the loss's quadratic (Newton's method)."""

from collections.abc import Callable

import numpy as np

from base_models.core import Doubles, Longs, even_blocks, parallel_map
from blend.stackers import ridge
from blend.stackers.out_of_fold import OutOfFold

Design = Callable[[Longs], Doubles]

_MOST_STEPS = 15
_CHOOSING_STEPS = 4  # From a rough start. Later the quadratic flatters the penalty that led to it.
_PRIOR_ROWS = 5  # Without this much of a penalty, nearly dependent inputs get huge weights that cancel.
_LEAST_GAIN = 1e-5


def fit_linear(
    design: Design,
    offsets: Doubles,
    oof: OutOfFold,
    seed: int,
    reg: float | None = None,
    non_negative: bool = False,
    start: Doubles | None = None,
) -> Doubles:
    """[intercept, *weights] that minimise the surrogate loss of `offsets` + intercept + design @ weights.

    The penalty is that of `ridge.solve`, and `reg=None` cross-validates it. The steps begin at `start`.
    With none, the result only corrects `offsets`, and so is known to be small.
    """
    least = _PRIOR_ROWS / len(oof) if start is None else 0
    if oof.objective.is_quadratic:
        return ridge.solve_cross_validated(
            moments_at(design, offsets, 0, oof, seed), reg, non_negative, least
        )
    coefficients = np.zeros(1 + design(np.arange(0)).shape[1]) if start is None else start
    fitted, chosen = _applied(coefficients, design, len(oof)), reg
    for step in range(_MOST_STEPS):
        parts = moments_at(design, offsets, fitted, oof, seed)
        if chosen is None or (reg is None and start is not None and step < _CHOOSING_STEPS):
            chosen = ridge.best_reg(parts, least)
        moment = parts.sum(axis=0)
        direction = ridge.solve(moment, chosen, non_negative) - coefficients
        change, penalties = _applied(direction, design, len(oof)), chosen * ridge.column_squares(moment)
        totals = (
            (
                size,
                oof.surrogate(offsets + fitted + size * change)
                + penalties @ (coefficients + size * direction)[1:] ** 2,
            )
            for size in (0, *0.5 ** np.arange(12))
        )
        _, before = next(totals)
        size, after = next((each for each in totals if each[1] <= before), (0, before))
        coefficients, fitted = coefficients + size * direction, fitted + size * change
        if before - after <= _LEAST_GAIN * before:
            break
    return coefficients


def moments_at(
    design: Design, offsets: Doubles, fitted: Doubles | float, oof: OutOfFold, seed: int
) -> Doubles:
    """`ridge.fold_moments` of the loss's quadratic around `offsets + fitted`, for a new `fitted`."""
    residuals, weights = oof.quadratic(offsets + fitted)
    return ridge.fold_moments(design, fitted + residuals, oof.groups, weights, seed)


def _applied(coefficients: Doubles, design: Design, n_rows: int) -> Doubles:
    if not coefficients.any():
        return np.zeros(n_rows)
    blocks = even_blocks(n_rows, 8192)
    return np.concatenate(
        parallel_map(lambda block: ridge.apply(coefficients, design(np.arange(*block))), blocks)
    )

"""Ridge regression from sums of products, so that memory does not grow with the rows."""

from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import NDArray

from base_models.core import Codes, Doubles, Longs, even_blocks, group_folds, parallel_map

_REGS = np.logspace(-7, 1, 17)


def fold_moments(
    design: Callable[[Longs], Doubles],
    targets: NDArray[np.floating],
    groups: Codes,
    weights: Doubles | None,
    seed: int = 0,
) -> Doubles:
    """For each of five folds of the groups, Z'WZ where Z = [1, design, target] and W holds the weights.

    Centre the design and the targets roughly beforehand.
    """
    folds = group_folds(groups, 5, seed)

    def of_fold(fold: int) -> Doubles:
        rows = np.flatnonzero(folds == fold)
        total = np.zeros(())
        for start, stop in even_blocks(len(rows), 8192) or [(0, 0)]:
            block = rows[start:stop]
            stacked = np.column_stack([np.ones(len(block)), design(block), targets[block]])
            if weights is not None:
                stacked *= np.sqrt(weights[block, None])
            total = total + stacked.T @ stacked
        return total

    return np.array(parallel_map(of_fold, range(5)))


def solve(moment: Doubles, reg: float, non_negative: bool = False) -> Doubles:
    """[intercept, *weights], penalising each weight by `reg` times its column's sum of squares."""
    means, norms, gram, towards = _standardised(moment)
    gram += max(reg, 1e-10) * np.eye(len(norms))
    if non_negative:
        root = np.linalg.cholesky(gram)
        weights = scipy.optimize.nnls(root.T, np.linalg.solve(root, towards))[0] / norms
    else:
        weights = np.linalg.solve(gram, towards) / norms
    return np.concatenate([[means[-1] - means[:-1] @ weights], weights])


def column_squares(moment: Doubles) -> Doubles:
    """Each design column's sum of squares about its mean."""
    return np.asarray(np.diag(moment)[1:-1] - moment[0, 1:-1] ** 2 / (moment[0, 0] or 1))


def squared_error(moment: Doubles, coefficients: Doubles) -> float:
    residual = np.append(coefficients, -1)
    return float(residual @ moment @ residual)


def cross_validated_error(parts: Doubles, reg: float) -> float:
    total = parts.sum(axis=0)
    return sum(squared_error(part, solve(total - part, reg)) for part in parts)


def best_reg(parts: Doubles, least: float = 0) -> float:
    """The penalty that best predicts each part from the rest, of those from `least` up."""
    total, errors = parts.sum(axis=0), np.zeros(len(_REGS))
    for part in parts:
        means, norms, gram, towards = _standardised(total - part)
        strengths, axes = np.linalg.eigh(gram)
        weights = (towards @ axes / (strengths.clip(0) + _REGS[:, None])) @ axes.T / norms
        residuals = np.column_stack([means[-1] - weights @ means[:-1], weights, -np.ones(len(_REGS))])
        errors += (residuals @ part * residuals).sum(axis=1)
    return float(_REGS[np.where(min(least, _REGS[-1]) <= _REGS, errors, np.inf).argmin()])


def solve_cross_validated(
    parts: Doubles, reg: float | None = None, non_negative: bool = False, least: float = 0
) -> Doubles:
    """`solve` on all parts. With `reg=None`, use `best_reg`."""
    return solve(parts.sum(axis=0), best_reg(parts, least) if reg is None else reg, non_negative)


def apply(coefficients: Doubles, design: NDArray[np.floating]) -> Doubles:
    # Not BLAS, whose rounding depends on a row's place in the batch.
    products: Doubles = np.einsum("ij,j->i", np.ascontiguousarray(design, np.float64), coefficients[1:])
    return products + float(coefficients[0])


def _standardised(moment: Doubles) -> tuple[Doubles, Doubles, Doubles, Doubles]:
    """The means, the columns' norms, and the scaled columns' products with each other and the target."""
    means = moment[0, 1:] / (moment[0, 0] or 1)
    scatter = moment[1:, 1:] - np.outer(moment[0, 1:], means)
    squares = np.diag(scatter)[:-1]
    norms = np.sqrt(np.where(squares > 1e-12 * np.diag(moment)[1:-1], squares, np.inf))
    return means, norms, scatter[:-1, :-1] / np.outer(norms, norms), scatter[:-1, -1] / norms

"""Ridge regression from sums of products, so that memory does not grow with the rows."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from base_models.core import Doubles, Longs, even_blocks, group_folds, parallel_map
from blend.stackers.out_of_fold import OutOfFold

_REGS = np.logspace(-7, 1, 17)


def fold_moments(
    design: Callable[[Longs], Doubles], targets: NDArray[np.floating], oof: OutOfFold, seed: int = 0
) -> Doubles:
    """For each of five folds of `oof`'s groups, Z'WZ where Z = [1, design, target] and W is its weights.

    Centre the design and the targets roughly beforehand.
    """
    folds = group_folds(oof.groups, 5, seed)

    def of_fold(fold: int) -> Doubles:
        rows = np.flatnonzero(folds == fold)
        total = np.zeros(())
        for start, stop in even_blocks(len(rows), 8192) or [(0, 0)]:
            block = rows[start:stop]
            stacked = np.column_stack([np.ones(len(block)), design(block), targets[block]])
            if oof.weights is not None:
                stacked *= np.sqrt(oof.weights[block, None])
            total = total + stacked.T @ stacked
        return total

    return np.array(parallel_map(of_fold, range(5)))


def solve(moment: Doubles, reg: float, non_negative: bool = False) -> Doubles:
    """[intercept, *weights], penalising each weight by `reg` times its column's sum of squares."""
    means = moment[0, 1:] / (moment[0, 0] or 1)
    scatter = moment[1:, 1:] - np.outer(moment[0, 1:], means)
    squares = np.diag(scatter)[:-1]
    norms = np.sqrt(np.where(squares > 1e-12 * np.diag(moment)[1:-1], squares, np.inf))
    gram = scatter[:-1, :-1] / np.outer(norms, norms) + max(reg, 1e-10) * np.eye(len(norms))
    towards = scatter[:-1, -1] / norms
    if non_negative:
        from scipy.optimize import nnls

        root = np.linalg.cholesky(gram)
        weights = nnls(root.T, np.linalg.solve(root, towards))[0] / norms
    else:
        weights = np.linalg.solve(gram, towards) / norms
    return np.concatenate([[means[-1] - means[:-1] @ weights], weights])


def squared_error(moment: Doubles, coefficients: Doubles) -> float:
    residual = np.append(coefficients, -1)
    return float(residual @ moment @ residual)


def cross_validated_error(parts: Doubles, reg: float) -> float:
    total = parts.sum(axis=0)
    return sum(squared_error(part, solve(total - part, reg)) for part in parts)


def solve_cross_validated(parts: Doubles, reg: float | None = None, non_negative: bool = False) -> Doubles:
    """`solve` on all parts. With `reg=None`, use the penalty that best predicts each part from the rest."""
    if reg is None:
        reg = float(min(_REGS, key=lambda candidate: cross_validated_error(parts, candidate)))
    return solve(parts.sum(axis=0), reg, non_negative)


def apply(coefficients: Doubles, design: NDArray[np.floating]) -> Doubles:
    # Not BLAS, whose rounding depends on a row's place in the batch.
    products: Doubles = np.einsum("ij,j->i", np.ascontiguousarray(design, np.float64), coefficients[1:])
    return products + float(coefficients[0])

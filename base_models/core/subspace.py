"""The top singular vectors of a sparse matrix."""

import numpy as np

from base_models.core.arrays import Floats
from base_models.core.model import Cost
from base_models.core.products import product
from base_models.core.sparse import Sparse


def top_directions(
    matrix: Sparse, n_factors: int, n_passes: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The right singular vectors as columns, and the squares of their values, weakest first.

    They come from subspace iteration, so the weakest are only rough.
    """
    across = matrix.T.tocsr()
    basis = rng.standard_normal((matrix.shape[1], min(n_factors, matrix.shape[1])), np.float32)
    for _ in range(n_passes):
        basis = np.linalg.qr(product(across, product(matrix, basis)))[0]
    rows = product(matrix, basis)
    strengths, rotation = np.linalg.eigh(rows.T @ rows)
    return basis @ rotation, np.maximum(strengths, 0)


def directions_cost(n_entries: int, n_columns: int, n_factors: int, n_passes: int) -> Cost:
    """That of `top_directions`."""
    seconds = n_passes * n_factors * (1e-9 * n_entries + 5e-10 * n_factors * n_columns)
    return Cost(seconds, memory=50.0 * n_entries + 30.0 * n_factors * n_columns)

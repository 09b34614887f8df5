"""Matrix products whose rows do not depend on the rows beside them."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from base_models.core.arrays import Codes, Floats
from base_models.core.compiled import kernel
from base_models.core.simd import dot
from base_models.core.sparse import Sparse

_NORM = 4000
"""No partial sum passes the product of two norms, and float32 is exact up to 4096 squared."""


class Quantised(NamedTuple):
    """Rows as small whole numbers and a step, which costs about three digits.

    BLAS adds in an order that varies with the matrices' shapes, and such numbers have one sum in any order.
    """

    integers: Floats
    steps: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        norms = np.sqrt(np.square(rows).sum(axis=1))
        steps = np.where(norms > 0, norms / _NORM, 1).astype(np.float32)
        return cls(np.rint(rows / steps[:, None]), steps)

    def for_scoring(self) -> tuple[Floats, Floats]:
        """The fields as a plain tuple, which can be saved, laid out to be `other` in a `dot` of few rows."""
        return np.asfortranarray(self.integers), self.steps

    def take(self, rows: Codes) -> "Quantised":
        return Quantised(self.integers[rows], self.steps[rows])

    def dot(self, other: "Quantised") -> Floats:
        """The product of each row with each of `other`'s."""
        products = self.integers @ other.integers.T
        _rescale(products, self.steps, other.steps)
        return products


def product(left: Sparse, right: Sparse | Floats) -> Floats:
    """`left @ right` as a dense matrix, for float32 factors."""
    return rows_product(*parts(left), right)


def rows_product(starts: Codes, columns: Codes, values: Floats, right: Sparse | Floats) -> Floats:
    """`product` for a left factor that is given by its `parts`."""
    result = np.zeros((len(starts) - 1, right.shape[1]), np.float32)
    if isinstance(right, np.ndarray):
        _add_dense_rows(starts, columns, values, np.ascontiguousarray(right), result)
    else:
        _add_sparse_rows(starts, columns, values, *parts(right), result)
    return result


def parts(matrix: Sparse) -> tuple[Codes, Codes, Floats]:
    """The row offsets, columns and values, in the types that kernels are compiled for."""
    return (
        np.asarray(matrix.indptr, np.int32),
        np.asarray(matrix.indices, np.int32),
        np.asarray(matrix.data, np.float32),
    )


def scaled(matrix: Sparse, rows: Floats, columns: Floats) -> Sparse:
    """diag(rows) @ matrix @ diag(columns)."""
    values = matrix.data * np.repeat(rows, np.diff(matrix.indptr)) * columns[matrix.indices]
    return scipy.sparse.csr_array((values, matrix.indices.copy(), matrix.indptr), shape=matrix.shape)


def paired_products(left: Floats, left_rows: Codes, right: Floats, right_rows: Codes) -> Floats:
    """The dot product of each pair of rows, in matrices of a `padded` width."""
    products = np.empty(len(left_rows), np.float32)
    _dot_pairs(left, left_rows, right, right_rows, products)
    return products


@kernel
def _dot_pairs(left: Floats, left_rows: Codes, right: Floats, right_rows: Codes, products: Floats) -> None:
    for pair in range(len(products)):
        products[pair] = dot(left, left_rows[pair], right, right_rows[pair])


@kernel
def _rescale(matrix: Floats, rows: Floats, columns: Floats) -> None:
    for row in range(len(matrix)):
        values, step = matrix[row], rows[row]
        for column in range(len(values)):
            values[column] *= step * columns[column]


@kernel
def _add_dense_rows(starts: Codes, columns: Codes, values: Floats, right: Floats, result: Floats) -> None:
    for row in range(len(result)):
        sums, stop = result[row], starts[row + 1]
        # Four rows at a time keep more loads from memory in flight.
        for entry in range(starts[row], stop - 3, 4):
            a, b = right[columns[entry]], right[columns[entry + 1]]
            c, d = right[columns[entry + 2]], right[columns[entry + 3]]
            p, q, r, s = values[entry], values[entry + 1], values[entry + 2], values[entry + 3]
            for column in range(len(sums)):
                sums[column] += p * a[column] + q * b[column] + r * c[column] + s * d[column]
        for entry in range(stop - (stop - starts[row]) % 4, stop):
            a, p = right[columns[entry]], values[entry]
            for column in range(len(sums)):
                sums[column] += p * a[column]


@kernel
def _add_sparse_rows(
    starts: Codes,
    columns: Codes,
    values: Floats,
    right_starts: Codes,
    right_columns: Codes,
    right_values: Floats,
    result: Floats,
) -> None:
    for row in range(len(result)):
        sums = result[row]
        for entry in range(starts[row], starts[row + 1]):
            inner, value = columns[entry], values[entry]
            for other in range(np.uint64(right_starts[inner]), np.uint64(right_starts[inner + 1])):
                sums[np.uint32(right_columns[other])] += value * right_values[other]

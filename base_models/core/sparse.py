"""Sparse matrices without importing `scipy.sparse`, which would add a tenth to the time of a short command.

Call it as `scipy.sparse.csr_array(...)` after a plain `import scipy`, which loads it on first use.
"""

from typing import Any, NamedTuple, Self, TypeAlias

import scipy
from numpy.typing import NDArray

from base_models.core.arrays import Codes

Sparse: TypeAlias = Any
"""A `scipy.sparse.csr_array`."""


class SparseParts(NamedTuple):
    """The arrays of a `Sparse`, for a model that predicts with kernels alone. It is saved as that matrix."""

    data: NDArray[Any]
    indices: Codes
    indptr: Codes
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Sparse) -> Self:
        return cls(matrix.data, matrix.indices, matrix.indptr, matrix.shape)

    def matrix(self) -> Sparse:
        return scipy.sparse.csr_array((self.data, self.indices, self.indptr), shape=self.shape)

"""A matrix laid out for kernels that work on many of its rows at once."""

from typing import NamedTuple, Self

import numpy as np

from base_models.core import Doubles, Floats
from base_models.core.simd import RUN, empty_rows


class Runs(NamedTuple):
    """Each `RUN` rows transposed, one block below the other. Zeros pad the last."""

    values: Floats
    n_rows: int
    n_columns: int

    @classmethod
    def empty(cls, n_rows: int, n_columns: int) -> Self:
        runs = cls(empty_rows(-(-n_rows // RUN) * n_columns, RUN), n_rows, n_columns)
        runs._blocks()[-1:] = 0
        return runs

    @classmethod
    def of(cls, rows: Floats) -> Self:
        runs, (n_whole, n_left) = cls.empty(*rows.shape), divmod(len(rows), RUN)
        runs._blocks()[:n_whole] = rows[: n_whole * RUN].reshape(n_whole, RUN, runs.n_columns)
        runs._blocks()[n_whole:, :n_left] = rows[n_whole * RUN :]
        return runs

    def rows(self, columns: slice = slice(None)) -> Floats:
        """The matrix, or some of its columns, in row-major order."""
        blocks = np.ascontiguousarray(self._blocks()[:, :, columns])
        return blocks.reshape(-1, blocks.shape[2])[: self.n_rows]

    def column(self, number: int) -> Doubles:
        return self.rows(slice(number, number + 1))[:, 0].astype(np.float64)

    def _blocks(self) -> Floats:
        return self.values.reshape(-1, self.n_columns, RUN).transpose(0, 2, 1)

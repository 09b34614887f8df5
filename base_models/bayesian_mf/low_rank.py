"""The mean of the sampled matrices P Q', kept at low rank. Factors rotate, so they cannot be averaged."""

import numpy as np

from base_models.core.arrays import Doubles, Floats, Longs
from base_models.core.threads import even_blocks, parallel_map

_BATCH = 4


class Samples:
    """One side's samples, side by side. Its prior is carried along, to be known in the final basis."""

    def __init__(self, counts: Longs, n_loadings: int, rank: int, width: int) -> None:
        self.roots = ((counts + 1) ** 0.25).astype(np.float32)[
            :, None
        ]  # Be most exact where the ratings are.
        self.matrix = np.zeros((len(counts) + n_loadings, rank + _BATCH * width), np.float32)
        self.covariance = np.zeros((self.matrix.shape[1],) * 2)
        self.rank = self.filled = rank

    def add(self, vectors: Floats, loadings: list[Floats], precisions: Floats) -> None:
        first, self.filled = self.filled, self.filled + vectors.shape[1]
        np.concatenate([vectors, *loadings], out=self.matrix[:, first : self.filled])
        variances = np.divide(1, precisions, out=np.zeros_like(precisions), where=precisions > 0)
        self.covariance[first : self.filled, first : self.filled] = np.diag(variances)

    def gram(self) -> Doubles:
        gram = np.zeros((self.filled, self.filled))
        for start, stop in even_blocks(len(self.roots), 4096):
            weighted = self.matrix[start:stop, : self.filled] * self.roots[start:stop]
            gram += weighted.T @ weighted
        return gram

    def project(self, basis: Doubles) -> None:
        for start, stop in even_blocks(len(self.matrix), 4096):
            block = self.matrix[start:stop]
            block[:, : self.rank] = block[:, : self.filled] @ basis.astype(np.float32)
        covariance = basis.T @ self.covariance[: self.filled, : self.filled] @ basis
        self.covariance[:] = 0
        self.covariance[: self.rank, : self.rank] = covariance
        self.filled = self.rank

    @property
    def is_full(self) -> bool:
        return self.filled == self.matrix.shape[1]

    def result(self, n_samples: int) -> tuple[Floats, Doubles]:
        """The vectors above the loadings, and the covariance of a vector around its prior mean."""
        mean = self.matrix[:, : self.rank] * np.float32(n_samples**-0.5)
        return mean, self.covariance[: self.rank, : self.rank].copy()


def truncate(users: Samples, items: Samples) -> None:
    """Replace the samples by the balanced singular vectors of their product."""
    left, right = parallel_map(Samples.gram, (users, items))
    root = np.linalg.cholesky(right + np.diag(1e-5 * np.diag(right) + 1e-9))
    squares, basis = np.linalg.eigh(root.T @ left @ root)
    squares, basis = squares[::-1][: users.rank], basis[:, ::-1][:, : users.rank]
    balance = np.maximum(squares, 1e-12) ** 0.25
    basis = basis * (squares > 1e-8 * squares[0])  # Smaller directions are rounding error.
    maps = (users, root @ basis / balance), (items, np.linalg.solve(root.T, basis) * balance)
    parallel_map(lambda pair: pair[0].project(pair[1]), maps)

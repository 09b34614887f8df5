"""The mean of the sampled matrices P Q', kept at low rank. Factors themselves rotate and cannot be averaged."""

import numpy as np

from base_models.arrays import Doubles, Floats, Longs
from base_models.bayesian_mf.tune import T
from base_models.threads import parallel_map


class LowRankMean:
    def __init__(self, rank: int, user_counts: Longs, item_counts: Longs) -> None:
        self.rank = rank
        # The error of truncation matters most where the ratings are.
        self.weights = [
            ((c + 1.0) ** T.get("cw", 0.25)).astype(np.float32)[:, None] for c in (user_counts, item_counts)
        ]
        self.parts: list[list[Floats]] = [[], []]
        self.count = 0

    def add(self, users: Floats, items: Floats) -> None:
        for parts, vectors, weights in zip(self.parts, (users, items), self.weights, strict=True):
            parts.append(vectors * weights)
        self.count += 1
        if self.count % 4 == 0:
            self._truncate()

    def result(self) -> tuple[Floats, Floats]:
        self._truncate()
        scale = np.float32(self.count**-0.5)
        return self.parts[0][0] / self.weights[0] * scale, self.parts[1][0] / self.weights[1] * scale

    def _truncate(self) -> None:
        stacks = [np.hstack(parts) for parts in self.parts]
        left, right = parallel_map(lambda stack: (stack.T @ stack).astype(np.float64), stacks)
        root = np.linalg.cholesky(right + np.diag(1e-5 * np.diag(right) + 1e-9))
        squares, basis = np.linalg.eigh(root.T @ left @ root)
        squares, basis = squares[::-1][: self.rank], basis[:, ::-1][:, : self.rank]
        balance = np.maximum(squares, 1e-9 * squares[0] + 1e-12) ** 0.25
        maps = root @ basis / balance, np.linalg.solve(root.T, basis) * balance
        self.parts = parallel_map(lambda side: [stacks[side] @ maps[side].astype(np.float32)], (0, 1))

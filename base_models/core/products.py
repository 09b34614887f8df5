"""Matrix products whose rows do not depend on the rows beside them.

BLAS adds in an order that varies with the matrices' shapes. Small whole numbers have the same sum in any
order, so each row is stored as such numbers and a step, which costs about three digits.
"""

from typing import NamedTuple, Self

import numpy as np

from base_models.core.arrays import Codes, Floats

_NORM = 4000
"""No partial sum passes the product of two norms, and float32 is exact up to 4096 squared."""


class Quantised(NamedTuple):
    integers: Floats
    steps: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        norms = np.linalg.norm(rows, axis=1)
        steps = np.where(norms > 0, norms / _NORM, 1).astype(np.float32)
        return cls(np.rint(rows / steps[:, None]), steps)

    def take(self, rows: Codes) -> "Quantised":
        return Quantised(self.integers[rows], self.steps[rows])

    def dot(self, other: "Quantised") -> Floats:
        """The product of each row with each of `other`'s."""
        products = self.integers @ other.integers.T
        products *= self.steps[:, None]
        products *= other.steps
        return products

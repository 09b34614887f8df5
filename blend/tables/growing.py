"""An array that is filled a piece at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class GrowingArray:
    """Grows in place, so that its pieces and their concatenation are never both in memory."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self.array: NDArray[Any] = np.empty(0, dtype)

    def append(self, piece: NDArray[Any]) -> None:
        start = len(self.array)
        if start:
            self.array = np.require(self.array, requirements="O")
            self.array.resize(start + len(piece), refcheck=False)
            self.array[start:] = piece
        else:
            self.array = piece

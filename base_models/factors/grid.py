"""The order in which gradient descent visits ratings, so that threads never touch the same parameters.

Users and items are each cut into ranges of about equal weight, which cuts the ratings into a square grid.
The cells of one diagonal share no user and no item (Gemulla et al., "Large-Scale Matrix Factorization with
Distributed Stochastic Gradient Descent", 2011).
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from base_models.core.arrays import Codes, Longs
from base_models.core.compiled import allocating_kernel
from base_models.core.grouping import offsets
from base_models.core.ratings import Ratings
from base_models.core.threads import parallel_map, run_blocks

# Smaller cells would spend their time waiting for threads.
_CELL_SIZE = 32_768
_MAX_SIDE = 16
# Rows are shuffled within windows, whose users fit in the processor's cache however large the cell.
_WINDOW = 1024


class Grid:
    """`columns` holds the users, items and values of `ratings`, then the `extra` columns, cell by cell."""

    def __init__(self, ratings: Ratings, rng: np.random.Generator, *extra: NDArray[Any]) -> None:
        self._rng = rng
        self._side = side = min(2 ** int(np.log2(max(len(ratings) / _CELL_SIZE, 1)) / 2), _MAX_SIDE)
        user_starts, item_starts = ratings.by_user.starts, offsets(ratings.item_counts)
        strips = user_starts[np.searchsorted(user_starts, np.arange(side + 1) * len(ratings) // side)]
        item_range = (item_starts[:-1] + item_starts[1:]) * side // (2 * len(ratings) + 1)
        sources = ratings.users, ratings.items, ratings.values, *extra
        self.columns = tuple(np.empty_like(source) for source in sources)
        seed = int(rng.integers(2**62))

        def fill(start: int, stop: int) -> list[tuple[int, int]]:
            rows, cuts = _shuffle_into_cells(ratings.items[start:stop], item_range, side, seed + start)
            for source, column in zip(sources, self.columns, strict=True):
                source[start:stop].take(rows, out=column[start:stop], mode="clip")
            return list(pairwise((start + cuts).tolist()))

        self._cells = run_blocks(fill, list(pairwise(strips.tolist())))

    def sweep(self, descend: Callable[..., float], *args: Any) -> float:
        """The RMSE from `descend(start, stop, *columns, *args)`, which sums a cell's squared errors."""
        squares = 0.0
        for shift in self._rng.permutation(self._side):
            diagonal = [strip[(n + shift) % self._side] for n, strip in enumerate(self._cells)]
            squares += sum(parallel_map(lambda cell: descend(*cell, *self.columns, *args), diagonal))
        return float(np.sqrt(squares / max(len(self.columns[0]), 1)))


@allocating_kernel
def _shuffle_into_cells(items: Codes, item_range: Longs, side: int, seed: int) -> tuple[Longs, Longs]:
    """The rows of one range of users, grouped by range of items and shuffled, and the groups' offsets."""
    cuts, free = np.zeros(side + 1, np.int64), np.zeros(side, np.int64)
    for item in items:
        cuts[item_range[item] + 1] += 1
    for cell in range(side):
        cuts[cell + 1] += cuts[cell]
    rows = np.empty(len(items), np.int64)
    state = np.uint64(seed)
    for row in range(len(items)):
        cell = item_range[items[row]]
        end, in_window = cuts[cell] + free[cell], free[cell] % _WINDOW
        free[cell] += 1
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # Knuth's generator.
        swap = end - (np.int64(state >> np.uint64(32)) * (in_window + 1) >> 32)
        rows[end] = rows[swap]
        rows[swap] = row
    return rows, cuts

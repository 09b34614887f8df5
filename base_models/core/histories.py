"""`Histories`: what rankers score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar, cast

import numpy as np
import scipy
from numpy.typing import ArrayLike

from base_models.core.arrays import Codes, Floats, Longs, Mask
from base_models.core.grouping import offsets, ranges
from base_models.core.products import rows_product
from base_models.core.sparse import Sparse

Part = TypeVar("Part")


@dataclass(frozen=True, eq=False)
class Histories:
    """The events of some users, oldest first, without the users' codes. `Events.histories` makes them.

    Args:
        starts: History h is the entries `starts[h]:starts[h + 1]` of the next four arrays. It may be empty.
        items, values, times, counts: As in `Events`.
        n_items: The number of item codes, `UNKNOWN` included.
        features: The users' attributes, with a row for each history, or None.
    """

    starts: Longs
    items: Codes
    values: Floats
    times: Longs
    counts: Floats
    n_items: int
    features: Sparse | None = None

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lengths(self) -> Longs:
        """The number of entries in each history."""
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def owners(self) -> Codes:
        """The history that each entry belongs to."""
        return np.arange(len(self), dtype=np.int32).repeat(self.lengths)

    @cached_property
    def steps_back(self) -> Longs:
        """How many entries follow each one in its history."""
        return self.starts[1:][self.owners] - 1 - np.arange(len(self.items))

    @cached_property
    def weights(self) -> Floats:
        """1 + log(count) for each entry, so that repeats matter less and less."""
        return 1 + np.log(self.counts)

    def matrix(self, weights: ArrayLike | None = None) -> Sparse:
        """Histories by items, holding `weights`: one for each entry or one for all, by default their own."""
        starts, items, values = self.parts(weights)
        # SciPy may sort a matrix in place, so it gets a copy of the items.
        return scipy.sparse.csr_array((values, items.copy(), starts), shape=(len(self), self.n_items))

    def parts(self, weights: ArrayLike | None = None) -> tuple[Codes, Codes, Floats]:
        """The row offsets, columns and values of `matrix`, which are far quicker to make for one history."""
        values = np.empty(len(self.items), np.float32)
        values[:] = self.weights if weights is None else weights
        return self.starts.astype(np.int32), self.items, values

    def product(self, right: Sparse | Floats, weights: ArrayLike | None = None) -> Floats:
        """`matrix(weights) @ right` as a dense matrix, in which no row depends on the others."""
        return rows_product(*self.parts(weights), right)

    def derived(self, owner: object, make: Callable[[], Part]) -> Part:
        """What `make` returned when `owner` first asked, since scores and signals often need the same."""
        if owner not in self._derived:
            self._derived[owner] = make()
        return cast(Part, self._derived[owner])

    @cached_property
    def _derived(self) -> dict[object, object]:
        return {}

    def means(self, values: ArrayLike) -> Floats:
        """Each history's mean of `values`, which has a number for each entry. An empty one gives 0."""
        sums = np.bincount(self.owners, values, len(self))
        return (sums / np.maximum(self.lengths, 1)).astype(np.float32)

    def take(self, positions: Longs | Codes, lengths: Longs | None = None) -> Self:
        """The histories at `positions`, or only the first `lengths` entries of each."""
        if len(positions) == len(self) == 1 and lengths is None:
            return self
        first = self.starts[positions]
        lengths = self.starts[positions + 1] - first if lengths is None else lengths
        taken = self.rearranged(ranges(first, lengths), lengths)
        return taken if self.features is None else replace(taken, features=self.features[positions])

    def subset(self, keep: Mask) -> Self:
        """The same histories with only the entries where `keep` is true."""
        if keep.all():
            return self
        return self.rearranged(np.flatnonzero(keep), np.bincount(self.owners[keep], minlength=len(self)))

    def rearranged(self, entries: Longs, lengths: Longs) -> Self:
        """Histories of the given `lengths`, filled with `entries` in turn."""
        columns = {name: getattr(self, name)[entries] for name in ("items", "values", "times", "counts")}
        return replace(self, starts=offsets(lengths), **columns)

"""`Pairs` to predict and `Ratings` to learn from: frozen columns of integer codes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from base_models.core.arrays import Codes, Floats, Longs, Mask
from base_models.core.grouping import NO_TIME as NO_TIME
from base_models.core.grouping import count_codes, group_rows, offsets, ranges, sort_and_deduplicate
from base_models.core.sparse import Sparse
from base_models.core.threads import even_blocks, run_blocks

UNKNOWN = 0
"""The reserved code of every user or item that has none of its own. It never has a rating."""

DAY = 86_400


@dataclass(frozen=True, eq=False)
class Pairs:
    """Queries: the (user, item) pairs to predict. `Pairs.of` builds them from any sequences.

    Args:
        users: Each row's user, as an int32 code.
        items: Each row's item, as an int32 code.
        times: Epoch seconds as int64, or `NO_TIME` on a row with no date.
    """

    users: Codes
    items: Codes
    times: Longs

    @classmethod
    def of(cls, users: ArrayLike, items: ArrayLike, times: ArrayLike | None = None) -> Self:
        """Pairs from any integer sequences, in the layout that kernels are compiled for.

        Args:
            users: User codes.
            items: Item codes.
            times: Epoch seconds. Left out, no row has a date.

        Returns:
            A pair for each position.
        """
        users = _column(users, np.int32)
        times = np.full(len(users), NO_TIME) if times is None else times
        return cls(users, _column(items, np.int32), _column(times, np.int64))

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Mask | Longs | Codes | slice) -> "Pairs":
        """The pairs at `rows`: a mask, an array of positions or a slice."""
        return Pairs(self.users[rows], self.items[rows], self.times[rows])

    def undated(self) -> "Pairs":
        """The same pairs without their dates."""
        return Pairs.of(self.users, self.items)


class Groups(NamedTuple):
    """Ratings grouped by one side. Group g is the entries `starts[g]:starts[g + 1]` of the other arrays."""

    starts: Longs
    others: Codes
    """The other side's code: the item in a user's group, the user in an item's."""
    values: Floats


@dataclass(frozen=True, eq=False)
class Ratings:
    """One row per (user, item), sorted by user, time and item. Undated rows come first in each user.

    `Ratings.build` makes them from rows in any order. The constructor neither sorts nor checks.

    Args:
        users, items, times: As in `Pairs`.
        values: Each row's rating, as float32.
        n_users, n_items: The numbers of codes, `UNKNOWN` included. A code may have no rating.
        user_features, item_features: Optional sparse matrices of attributes, with a row for each code.
        unrated: An optional sparse matrix of users by items, which marks pairs that occurred, rated or not.
        whole: If these are an excerpt of a few users, all of the ratings. `item_counts` and `time_span` are
            then those of the whole.
    """

    users: Codes
    items: Codes
    values: Floats
    times: Longs
    n_users: int
    n_items: int
    user_features: Sparse | None = None
    item_features: Sparse | None = None
    unrated: Sparse | None = None
    whole: "Ratings | None" = None

    @classmethod
    def build(cls, pairs: Pairs, values: ArrayLike, n_users: int, n_items: int) -> Self:
        """Sort rows given in any order. A repeated pair keeps its newest row, or on a tie its last.

        Args:
            pairs: The user, item and time of each rating.
            values: The ratings.
            n_users, n_items: The numbers of codes, `UNKNOWN` included.

        Returns:
            The ratings, without attributes.

        Raises:
            ValueError: A code is `UNKNOWN` or out of range, or the columns differ in length.
            BlendError: The times span too long a period to be dates.
        """
        columns = pairs.users, pairs.items, checked_values(pairs, values, n_users, n_items), pairs.times
        return cls(*sort_and_deduplicate(*columns, n_users, n_items), n_users, n_items)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def pairs(self) -> Pairs:
        """The rows as queries, without their values."""
        return Pairs(self.users, self.items, self.times)

    def subset(self, keep: Mask) -> Self:
        """The rows where `keep` is true, with the same codes."""
        kept = self.pairs.take(keep)
        return replace(self, users=kept.users, items=kept.items, times=kept.times, values=self.values[keep])

    def rows_of(self, users: Codes | Longs) -> Longs:
        """The rows of each of `users` in turn."""
        return ranges(self.by_user.starts[users], self.user_counts[users])

    def of_users(self, users: Codes | Longs) -> Self:
        """The rows and attributes of `users`, whose codes become their positions. The first is `UNKNOWN`."""
        rows = self.rows_of(users)
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        taken: dict[str, Any] = {name: v[rows] for name, v in fields.items() if isinstance(v, np.ndarray)}
        taken["users"] = np.repeat(np.arange(len(users), dtype=np.int32), self.user_counts[users])
        for name in "user_features", "unrated":
            taken[name] = None if fields[name] is None else fields[name][users]
        return replace(self, n_users=len(users), **taken)

    def with_values(self, values: Floats) -> Self:
        """The same pairs with other `values`, one for each row, such as residuals."""
        return replace(self, values=values)

    @cached_property
    def user_counts(self) -> Longs:
        """The number of ratings of each user code."""
        return count_codes(self.users, self.n_users)

    @cached_property
    def item_counts(self) -> Longs:
        """The number of ratings of each item code."""
        return count_codes(self.items, self.n_items) if self.whole is None else self.whole.item_counts

    @cached_property
    def time_span(self) -> tuple[int, int] | None:
        """The first and last time, or None if no row has a date."""
        if self.whole is not None:
            return self.whole.time_span
        last = int(self.times.max(initial=NO_TIME))
        if last == NO_TIME:
            return None
        return int(self.times.min(where=self.times != NO_TIME, initial=last)), last

    @cached_property
    def by_user(self) -> Groups:
        """Each user's ratings. The rows keep their order, so any per-row array lines up with it."""
        return Groups(offsets(self.user_counts), self.items, self.values)

    @cached_property
    def item_order(self) -> Codes:
        """The row of each entry of `by_item`: `array[item_order]` lines a per-row array up with it."""
        return group_rows(self.items, self._item_starts)

    @cached_property
    def raters(self) -> tuple[Longs, Codes]:
        """The `starts` and `others` of `by_item`, for a model that needs no copy of the values."""
        return self._item_starts, self._in_item_order(self.users)

    @cached_property
    def by_item(self) -> Groups:
        """Each item's ratings, in rising order of user."""
        return Groups(*self.raters, self._in_item_order(self.values))

    def _in_item_order(self, column: NDArray[Any]) -> NDArray[Any]:
        ordered, rows = np.empty_like(column), self.item_order

        def fill(start: int, stop: int) -> None:
            ordered[start:stop] = column.take(rows[start:stop])

        run_blocks(fill, even_blocks(len(rows), 1 << 18))
        return ordered

    @cached_property
    def _item_starts(self) -> Longs:
        return offsets(self.item_counts if self.whole is None else count_codes(self.items, self.n_items))


def checked_values(pairs: Pairs, values: ArrayLike, n_users: int, n_items: int) -> Floats:
    """`values` as a column for `pairs`, whose codes must all be in range."""
    for codes, n_codes in (pairs.users, n_users), (pairs.items, n_items):
        if len(codes) and not UNKNOWN < codes.min() <= codes.max() < n_codes:
            raise ValueError(f"Codes of rated users and items must lie in 1..{n_codes - 1}.")
    column = _column(values, np.float32)
    if not len(pairs.users) == len(pairs.items) == len(pairs.times) == len(column):
        raise ValueError("The columns of the ratings differ in length.")
    return column


def _column(values: ArrayLike, dtype: type[np.generic]) -> NDArray[Any]:
    # A read-only or strided array would make numba compile every kernel a second time.
    return np.require(values, dtype, requirements=["C", "W", "E"])

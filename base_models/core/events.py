"""`Events`: who met which item and when, with or without a rating."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from base_models.core.arrays import Codes, Floats, Longs, Mask
from base_models.core.compiled import allocating_kernel, inlined
from base_models.core.grouping import NO_TIME, count_codes, group_rows, offsets, sort_pairs
from base_models.core.histories import Histories
from base_models.core.ratings import UNKNOWN, Pairs, Ratings, checked_values
from base_models.core.sparse import Sparse
from base_models.core.threads import balanced_blocks, run_blocks

_TIE_SEED = 0x9E3779B97F4A7C15


@dataclass(frozen=True, eq=False)
class Events(Ratings):
    """One row per (user, item), sorted by user and time. Undated rows come first in each user.

    Rows of one time have no order, so they stand in that of a seeded hash of the pair. `Events.build` makes
    events from rows in any order. The constructor neither sorts nor checks.

    Args:
        users, items, times: As in `Pairs`. A repeated pair has its newest time.
        values: Each pair's newest rating on its own scale, as float32, or NaN if it has none.
        counts: How often each pair occurred, as float32.
        n_users, n_items, user_features, item_features, unrated, whole: As in `Ratings`.
    """

    counts: Floats = field(kw_only=True)

    @classmethod
    def build(cls, pairs: Pairs, values: ArrayLike, n_users: int, n_items: int) -> Self:
        """Sort rows given in any order, and count repeats. Of two ratings at one time, the higher stays.

        Args:
            pairs: The user, item and time of each event.
            values: The ratings, with NaN for an event that has none.
            n_users, n_items: The numbers of codes, `UNKNOWN` included.

        Returns:
            The events, without attributes.

        Raises:
            ValueError: A code is `UNKNOWN` or out of range, or the columns differ in length.
        """
        values = checked_values(pairs, values, n_users, n_items)
        codes = np.arange(n_users, dtype=np.int32)
        return cls._combine(pairs, values, np.ones(len(pairs), np.float32), len(pairs), codes, n_items)

    def merged(self, new: "Events") -> Self:
        """These events and later ones. Merging the same rows again changes nothing more.

        A pair's counts add up if its new row is dated later. Otherwise that row may tell of the same events,
        and the higher count stays. A new rating replaces the known one unless it is dated earlier.

        Args:
            new: Events in the same codes, which further codes may follow.

        Returns:
            All of them, with the attributes of `new` if it has any, and otherwise with these.
        """
        users, items, times, values, counts = (
            np.concatenate([getattr(self, column), getattr(new, column)])
            for column in ("users", "items", "times", "values", "counts")
        )
        n_users, n_items = max(self.n_users, new.n_users), max(self.n_items, new.n_items)
        codes = np.arange(n_users, dtype=np.int32)
        return replace(
            self._combine(Pairs(users, items, times), values, counts, len(self), codes, n_items),
            user_features=padded(
                self.user_features if new.user_features is None else new.user_features, n_users
            ),
            item_features=padded(
                self.item_features if new.item_features is None else new.item_features, n_items
            ),
        )

    def subset(self, keep: Mask) -> Self:
        """The rows where `keep` is true, with the same codes."""
        return replace(super().subset(keep), counts=self.counts[keep])

    def ratings(self) -> Ratings:
        """The events that have a rating, on its own scale, with the same codes and attributes."""
        rated = ~np.isnan(self.values)
        ratings = Ratings.build(self.pairs.take(rated), self.values[rated], self.n_users, self.n_items)
        return replace(ratings, user_features=self.user_features, item_features=self.item_features)

    def histories(self, users: Codes | Longs | None = None) -> Histories:
        """The histories of the codes `users`, or of every code. That of `UNKNOWN` is empty."""
        columns = self.items, self.values, self.times, self.counts
        everyone = Histories(self.by_user.starts, *columns, self.n_items, self.user_features)
        return everyone if users is None else everyone.take(users)

    def histories_with(self, users: Codes, added: Histories) -> Histories:
        """The histories of `users` as they would be if `added`, which has one for each, were `merged`."""
        known = self.histories(users)
        owners, items, times, values, counts = (
            np.concatenate([getattr(known, column), getattr(added, column)])
            for column in ("owners", "items", "times", "values", "counts")
        )
        pairs, codes = Pairs(owners + 1, items, times), np.append(np.int32(UNKNOWN), users)
        merged = self._combine(pairs, values, counts, len(known.items), codes, self.n_items).histories()
        return replace(merged, starts=merged.starts[1:], features=known.features)

    def likes(self, values: Floats) -> Mask:
        """Which of `values` are hits: a rating in the top quarter of these events' scale, or no rating."""
        low, high = self.rating_range or (0.0, 0.0)
        return ~(values < np.float32(top_quarter(low, high))) | (low == high)

    @cached_property
    def rating_range(self) -> tuple[float, float] | None:
        """The lowest and highest rating, or None unless there are two different ones."""
        low, high = (float(end.reduce(self.values, initial=np.nan)) for end in (np.fmin, np.fmax))
        return (low, high) if low < high else None

    @cached_property
    def is_ordered(self) -> bool:
        """Whether times put the histories in order: at least one step in twenty moves on in time."""
        steps = self.users[1:] == self.users[:-1]
        later = steps & (self.times[1:] > self.times[:-1]) & (self.times[:-1] != NO_TIME)
        return bool(20 * np.count_nonzero(later) > np.count_nonzero(steps))

    @cached_property
    def by_popularity(self) -> Codes:
        """Every item code, from the one with the most users down. It settles ties between scores."""
        return np.argsort(-self.item_counts, kind="stable").astype(np.int32)

    @classmethod
    def _combine(
        cls, pairs: Pairs, values: Floats, counts: Floats, n_known: int, codes: Codes, n_items: int
    ) -> Self:
        """`codes` has, for each user, the code that is hashed to order their ties."""
        n_users = len(codes)
        starts = offsets(count_codes(pairs.users, n_users))
        blocks, rows = balanced_blocks(starts, max(65_536, n_items)), group_rows(pairs.users, starts)
        users, given = np.zeros_like(pairs.users), (pairs.items, pairs.times, values, counts)
        made = items, times, values, counts = tuple[Any, ...](map(np.empty_like, given))
        run_blocks(_combine_users, blocks, starts, rows, codes, n_known, n_items, given, users, made)
        events = cls(users, items, values, times, n_users, n_items, counts=counts)
        return events if users.all() else events.subset(users != 0)


def top_quarter(low: float, high: float) -> float:
    """The least rating that counts as a hit, on a scale from `low` to `high`."""
    return low + 0.75 * (high - low)


def padded(features: Sparse | None, n_rows: int, n_columns: int = 0) -> Sparse | None:
    """The matrix, or a copy with empty rows, and perhaps columns, for the codes that were added."""
    if features is not None and features.shape != (shape := (n_rows, n_columns or features.shape[1])):
        features = features.copy()
        features.resize(shape)
    return features


@inlined
def _tie(user: int, item: int) -> np.int64:
    """A hash of the pair by SplitMix64 in the high half, and the item in the low half."""
    bits = (np.uint64(user) << np.uint64(32) | np.uint64(item)) + np.uint64(_TIE_SEED)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(33)) << 32 | item


@allocating_kernel
def _combine_users(
    start: int,
    stop: int,
    starts: Longs,
    rows: Codes,
    codes: Codes,
    n_known: int,
    n_items: int,
    given: tuple[Codes, Longs, Floats, Floats],
    users: Codes,
    made: tuple[Codes, Longs, Floats, Floats],
) -> None:
    """Make one row of each pair. Rows from `n_known` on are being merged. Rows left over keep user 0."""
    items, times, values, counts = given
    met_by, met = np.zeros(n_items, np.int32), np.empty(n_items, np.int64)
    newest, rated_at = np.empty(n_items, np.int64), np.empty(n_items, np.int64)
    rating, total = np.empty(n_items, np.float32), np.empty(n_items, np.float32)
    for user in range(start, stop):
        n_met = 0
        for row in rows[starts[user] : starts[user + 1]]:
            item, time, value = items[row], times[row], values[row]
            if met_by[item] != user:
                met_by[item], met[n_met] = user, item
                newest[item], rated_at[item], rating[item], total[item] = time, time, value, counts[row]
                n_met += 1
                continue
            if row < n_known:
                wins = time > rated_at[item] or (time == rated_at[item] and value > rating[item])
            else:
                wins = time >= rated_at[item] or time == NO_TIME
            if not np.isnan(value) and (wins or np.isnan(rating[item])):
                rating[item], rated_at[item] = value, time
            adds = row < n_known or time > newest[item]
            total[item] = total[item] + counts[row] if adds else max(total[item], counts[row])
            newest[item] = max(newest[item], time)
        first = starts[user]
        for place in range(n_met):
            made[1][first + place], met[place] = newest[met[place]], _tie(codes[user], met[place])
        sort_pairs(made[1][first : first + n_met], met[:n_met])
        for place in range(n_met):
            row, item = first + place, met[place] & 0xFFFFFFFF
            users[row], made[0][row], made[2][row], made[3][row] = user, item, rating[item], total[item]

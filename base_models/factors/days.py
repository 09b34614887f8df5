"""The days on which each user rated, numbered so that a model can keep a parameter for each."""

from typing import Self

import numpy as np

from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import allocating_kernel, kernel, subroutine
from base_models.core.component import Component
from base_models.core.ratings import DAY, NO_TIME, Ratings
from base_models.core.threads import balanced_blocks, run_blocks

NO_DAY = int(np.iinfo(np.int32).min)

Long = int | np.int64
"""Callers widen narrower integers, which would otherwise compile a kernel a second time."""


class UserDays(Component, kind="_UserDays"):
    """User u has the slots `starts_[u]:starts_[u + 1]`, each with its day and its count of ratings.

    Slots follow the order of the ratings, so a user's undated rows share the first, whose day is `NO_DAY`.
    """

    def fit(self, ratings: Ratings) -> Self:
        rows = ratings.by_user.starts
        blocks = balanced_blocks(rows, 262_144)
        self.starts_ = np.zeros(ratings.n_users + 1, np.int64)
        run_blocks(_count_days, blocks, rows, ratings.times, self.starts_[1:])
        np.cumsum(self.starts_, out=self.starts_)
        self.days_, self.counts_ = np.empty(len(self), np.int32), np.zeros(len(self), np.int32)
        run_blocks(_list_days, blocks, rows, ratings.times, self.starts_, self.days_, self.counts_)
        return self

    def __len__(self) -> int:
        return int(self.starts_[-1])

    def slot_of_each_row(self) -> Codes:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts_)

    def user_of_each_slot(self) -> Codes:
        return np.repeat(np.arange(len(self.starts_) - 1, dtype=np.int32), np.diff(self.starts_))

    def find(self, users: Codes, days: Codes) -> Longs:
        """The slots of days that these users are known to have rated on."""
        return _find_slots(self.starts_, self.days_, users, days)

    def user_means(self, values: Floats) -> Floats:
        """The mean over each user's dated ratings of a value given by slot."""
        return _user_means(self.starts_, self.days_, self.counts_, values)


@subroutine
def day_of(time: int) -> int:
    return NO_DAY if time == NO_TIME else max(min(time // DAY, -NO_DAY - 1), NO_DAY + 1)


@allocating_kernel
def days_of(times: Longs) -> Codes:
    days = np.empty(len(times), np.int32)
    for row in range(len(times)):
        days[row] = day_of(times[row])
    return days


@subroutine
def nearest_slot(starts: Longs, days: Codes, user: Long, day: Long) -> int:
    """The user's first slot on or after `day`, or else the last. The user must have one."""
    low, high = starts[user], starts[user + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if days[middle] < day else (low, middle)
    return int(low)


@allocating_kernel
def _find_slots(starts: Longs, days: Codes, users: Codes, wanted: Codes) -> Longs:
    slots = np.empty(len(users), np.int64)
    for row in range(len(users)):
        slots[row] = nearest_slot(starts, days, np.int64(users[row]), np.int64(wanted[row]))
    return slots


@kernel
def _count_days(start: int, stop: int, rows: Longs, times: Longs, n_days: Longs) -> None:
    for user in range(start, stop):
        previous = NO_DAY - 1
        for row in range(rows[user], rows[user + 1]):
            day = day_of(times[row])
            n_days[user] += day != previous
            previous = day


@kernel
def _list_days(
    start: int, stop: int, rows: Longs, times: Longs, starts: Longs, days: Codes, counts: Codes
) -> None:
    for user in range(start, stop):
        slot, previous = starts[user] - 1, NO_DAY - 1
        for row in range(rows[user], rows[user + 1]):
            day = day_of(times[row])
            slot += day != previous
            days[slot] = previous = day
            counts[slot] += 1


@allocating_kernel
def _user_means(starts: Longs, days: Codes, counts: Codes, values: Floats) -> Floats:
    means = np.empty(len(starts) - 1, np.float32)
    for user in range(len(means)):
        summed = weight = 0.0
        for slot in range(starts[user], starts[user + 1]):
            if days[slot] != NO_DAY:
                summed += counts[slot] * np.float64(values[slot])
                weight += counts[slot]
        means[user] = summed / max(weight, 1.0)
    return means

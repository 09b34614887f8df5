"""Generated ratings with the shape of the Netflix Prize data, for demos, tests and measuring cost.

A rating is a rounded sum of user and item biases, a product of factors, drift in all three, the user's
mood that day, and noise. Users tend to rate what suits their taste, so the choice itself is informative.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from base_models.core import DAY, BlendError, Codes, Floats, Longs, balanced_blocks, even_blocks, run_blocks

_NETFLIX_RATINGS, _NETFLIX_USERS, _NETFLIX_ITEMS = 100_000_000, 480_189, 17_770
_FIRST_DAY = 10_906  # 1999-11-11, in days since 1970.
_N_FACTORS = 8
_FACTOR_WEIGHTS = (0.4 * 0.8 ** np.arange(_N_FACTORS)).astype(np.float32)
_RATINGS_PER_VISIT = 8
_BLOCK = 65_536


def generate_ratings(
    n_ratings: int,
    n_users: int | None = None,
    n_items: int | None = None,
    *,
    n_days: int = 2243,
    seed: int = 0,
) -> pl.DataFrame:
    """A table of `user`, `item`, `rating` (1 to 5) and `timestamp` (epoch seconds), in random order.

    It has exactly `n_ratings` distinct pairs, and every user 1..n_users and item 1..n_items appears.
    Sizes left out grow with `n_ratings`, to Netflix's 480,189 users and 17,770 items at 100 million.
    The ratings span `n_days` and depend only on `seed`. Raises `BlendError` if the sizes cannot be met.
    """
    n_users, n_items = _shape(n_ratings, n_users, n_items)
    if n_days < 1 or seed < 0:
        raise BlendError("To generate ratings, n_days must be at least 1 and the seed at least 0.")
    rng = np.random.default_rng(seed)
    counts = _user_counts(rng, n_ratings, n_users, n_items)
    truth = _Truth.draw(rng, counts, n_items, n_days)
    users, items = _choose_pairs(rng, truth, counts, seed)
    stars, times = np.empty(n_ratings, np.int8), np.empty(n_ratings, np.int64)

    def rate(start: int, stop: int) -> None:
        rows, block_rng = slice(start, stop), np.random.default_rng([seed, 2, start])
        stars[rows], times[rows] = truth.rate(block_rng, users[rows], items[rows])

    run_blocks(rate, even_blocks(n_ratings, _BLOCK))
    users += 1
    items += 1
    return pl.DataFrame({"user": users, "item": items, "rating": stars, "timestamp": times})


def _shape(n_ratings: int, n_users: int | None, n_items: int | None) -> tuple[int, int]:
    if any(size is not None and size < 1 for size in (n_ratings, n_users, n_items)):
        raise BlendError("The numbers of ratings, users and items to generate must each be at least 1.")

    def usual(netflix_size: int, growth: float, other_side: float) -> int:
        size = round(netflix_size * (n_ratings / _NETFLIX_RATINGS) ** growth)
        return min(n_ratings, max(size, math.ceil(3 * n_ratings / other_side)))  # At most a third full.

    n_items = n_items or usual(_NETFLIX_ITEMS, 0.45, n_users or 2 * math.sqrt(n_ratings))
    n_users = n_users or usual(_NETFLIX_USERS, 0.82, n_items)
    if not max(n_users, n_items) <= n_ratings <= n_users * n_items:
        raise BlendError(
            f"{n_users:,} users and {n_items:,} items can have {max(n_users, n_items):,} to "
            f"{n_users * n_items:,} ratings, not {n_ratings:,}. Change one of the sizes."
        )
    return n_users, n_items


def _user_counts(rng: Generator, n_ratings: int, n_users: int, n_items: int) -> Longs:
    """Log-normal counts between 1 and `n_items` that sum to `n_ratings`."""
    activity = rng.lognormal(sigma=1.2, size=n_users)
    counts = np.ones(n_users, np.int64)
    while left := n_ratings - counts.sum():
        weights = activity * (counts < n_items)
        counts = np.minimum(counts + rng.multinomial(left, weights / weights.sum()), n_items)
    return counts


def _normal(rng: Generator, spread: float, *shape: int) -> Floats:
    return rng.standard_normal(shape, np.float32) * np.float32(spread)


def _hit_count(n_items: int) -> float:
    """An item's share of the ratings falls as (rank + this)^-2, which fits Netflix's counts well."""
    return 80 + 0.03 * n_items


@dataclass(frozen=True)
class _Truth:
    """The planted truth. The last column of a user's or item's row is its bias; the rest are factors."""

    user_traits: Floats
    user_drift: Floats
    item_traits: Floats
    item_drift: Floats
    tastes: Longs
    """The group of like-minded users that each user belongs to."""
    favourites: Codes
    """For each taste, the items from the most to the least likely to be rated."""
    first_visit: Longs
    n_visits: Longs
    visits: Floats
    """For each visit: its day, how far into the user's active span it is (-1 to 1), and the mood."""
    n_days: int

    @classmethod
    def draw(cls, rng: Generator, counts: Longs, n_items: int, n_days: int) -> "_Truth":
        n_users = len(counts)
        n_tastes = min(n_users // 16 + 1, 256, 8_000_000 // n_items + 1)
        centres = _normal(rng, 1, n_tastes, _N_FACTORS)
        tastes = rng.integers(n_tastes, size=n_users)
        user_factors = 0.85 * centres[tastes] + _normal(rng, 0.5, n_users, _N_FACTORS)
        item_factors = _normal(rng, 1, n_items, _N_FACTORS) * _FACTOR_WEIGHTS
        log_popularity = -2 * np.log(rng.permutation(n_items) + _hit_count(n_items))
        item_bias = _normal(rng, 0.42, n_items) + 0.08 * (log_popularity - log_popularity.mean())
        appeal = log_popularity + 1.2 * centres @ item_factors.T

        n_visits = counts // _RATINGS_PER_VISIT + 2
        visitor = np.repeat(np.arange(n_users), n_visits)
        joined = np.sqrt(rng.random(n_users)) * 0.9 * n_days  # The service grows.
        joined[counts.argmax()] = 0
        progress = rng.random(len(visitor))
        days = np.floor(joined[visitor] + progress * (n_days - joined[visitor]))
        moods = _normal(rng, 0.25, len(visitor))
        return cls(
            user_traits=np.column_stack([user_factors, _normal(rng, 0.42, n_users)]),
            user_drift=np.column_stack([_normal(rng, 0.3, n_users, _N_FACTORS), _normal(rng, 0.3, n_users)]),
            item_traits=np.column_stack([item_factors, item_bias.astype(np.float32)]),
            item_drift=_normal(rng, 0.3, n_items),
            tastes=tastes,
            favourites=np.argsort(-appeal, axis=1).astype(np.int32),
            first_visit=np.cumsum(n_visits) - n_visits,
            n_visits=n_visits,
            visits=np.stack([days, 2 * progress - 1, moods], axis=1, dtype=np.float32),
            n_days=n_days,
        )

    def choose(self, rng: Generator, users: Longs, counts: Longs) -> Codes:
        """Distinct items for each of `users`, who have `counts` ratings, one user after another."""
        n_items = len(self.item_traits)
        hits = _hit_count(n_items)
        owner, count = np.repeat(users, counts), np.repeat(counts, counts)
        nth = np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)
        # One draw from each of `count` equal slices of the popularity curve gives rising ranks.
        quantile = (nth + rng.random(len(nth))) / count * (n_items / (n_items + hits))
        skipped = np.minimum((hits * quantile / (1 - quantile)).astype(np.int64) - nth, n_items - count)
        # A rank that is taken moves on to the next. The offset restarts the running maximum at each user.
        offset = owner * n_items
        ranks = np.maximum.accumulate(np.maximum(skipped, 0) + offset) - offset + nth
        return self.favourites.take(self.tastes[owner] * n_items + ranks)

    def rate(self, rng: Generator, users: Codes, items: Codes) -> tuple[Floats, Longs]:
        """Stars and times."""
        nth_visit = (rng.random(len(users)) ** 2 * self.n_visits[users]).astype(np.int64)  # A few are binges.
        day, progress, mood = self.visits.take(self.first_visit[users] + nth_visit, axis=0).T
        user = self.user_traits.take(users, axis=0) + progress[:, None] * self.user_drift.take(users, axis=0)
        item = self.item_traits.take(items, axis=0)
        era = 2 * day / self.n_days - 1.4
        score = np.einsum("ij,ij->i", user[:, :-1], item[:, :-1]) + user[:, -1] + item[:, -1]
        score += 3.25 + mood + era * (0.1 + self.item_drift[items]) + _normal(rng, 0.62, len(users))
        times = (day.astype(np.int64) + _FIRST_DAY) * DAY + rng.integers(DAY, size=len(users))
        return np.clip(np.rint(score), 1, 5), times


def _choose_pairs(rng: Generator, truth: _Truth, counts: Longs, seed: int) -> tuple[Codes, Codes]:
    starts = np.r_[0, np.cumsum(counts)]
    pairs = np.empty((starts[-1], 2), np.int32)

    def choose(first: int, stop: int) -> None:
        users, rows = np.arange(first, stop), slice(starts[first], starts[stop])
        pairs[rows, 0] = np.repeat(users, counts[users])
        pairs[rows, 1] = truth.choose(np.random.default_rng([seed, 1, first]), users, counts[users])

    run_blocks(choose, balanced_blocks(starts, _BLOCK))
    rng.shuffle(pairs.view(np.int64).ravel())  # Each pair as one number, which shuffles fast and in place.
    users, items = pairs[:, 0].copy(), pairs[:, 1].copy()
    _include_every_item(items, len(truth.item_traits))
    return users, items


def _include_every_item(items: Codes, n_items: int) -> None:
    """Give each unrated item a row of an item that has others. The new pair cannot be a repeat."""
    rated = np.zeros(n_items, np.bool_)
    rated[items] = True
    unrated = np.flatnonzero(~rated)
    head = items[:n_items]  # At least as many of these rows are repeats as there are unrated items.
    repeats = np.delete(np.arange(n_items), np.unique(head, return_index=True)[1])
    head[repeats[: len(unrated)]] = unrated

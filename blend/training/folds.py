"""Cutting ratings into folds whose held-out rows resemble the queries to come."""

from collections.abc import Iterator
from itertools import chain, islice, product
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from base_models.core import (
    NO_TIME,
    UNKNOWN,
    BlendError,
    Longs,
    Mask,
    Pairs,
    Ratings,
    count_folds,
    even_blocks,
    random_folds,
)
from blend.ensemble.history import last_times

Scheme = Literal["random", "latest", "future", "next"]

MIN_RATINGS = 20
_NEWEST = 9  # Per user, as in the Netflix probe.
_MAX_STEPS_BACK = 3  # A probe cut further back in time no longer resembles the present.
_BACKDATED_SHARE = 0.06
_RANDOM_TO_NEWEST = 6  # Undated queries may be from any time, so their rows are mostly random ones.
_RANDOM_TO_NEWCOMER = 4


class Fold(NamedTuple):
    """One split. It need not be a partition: rows that lie after a probe in time are in neither part."""

    fit: Mask
    held: Longs
    backdated: Longs
    """Random earlier rows, held out beside a probe in time, to learn about queries inside a history."""

    def queries(self, ratings: Ratings) -> tuple[Longs, Pairs]:
        """What the fold's models predict, and the row of each query. The `held` rows come first.

        Some rows are asked again with the date hidden, and some with the user hidden too, as a newcomer's.
        """
        dated, at_random, newest = np.concatenate([self.held, self.backdated]), self.held, self.held[:0]
        if len(self.backdated):
            at_random = self.backdated
            newest = self.held[:: _RANDOM_TO_NEWEST * len(self.held) // len(at_random) + 1]
        undated = [newest, at_random] if ratings.time_span else []
        newcomers = at_random[::_RANDOM_TO_NEWCOMER]
        rows = np.concatenate([dated, *undated, newcomers])
        queries = ratings.pairs.take(rows)
        queries.times[len(dated) :] = NO_TIME
        queries.users[len(rows) - len(newcomers) :] = UNKNOWN
        return rows, queries


def default_scheme(ratings: Ratings) -> Scheme:
    span = ratings.time_span
    mostly_dated = 2 * np.count_nonzero(ratings.times != NO_TIME) > len(ratings)
    return "latest" if span and span[0] < span[1] and mostly_dated else "random"


def scheme_like(ratings: Ratings, queries: Pairs) -> Scheme:
    """The scheme whose held-out rows look most like `queries`, by their dates and share of new users."""
    if ratings.time_span is None or default_scheme(ratings) == "random" or not len(queries):
        return "random"
    dated = queries.take(queries.times != NO_TIME)
    if 2 * len(dated) < len(queries):
        # Only a cut in time holds out whole users.
        return "future" if np.mean(queries.users == UNKNOWN) > 0.2 else "random"
    if np.mean(dated.times >= ratings.time_span[1]) > 0.5:
        return "future"
    return (
        "latest"
        if np.mean(dated.times >= last_times(ratings, dated.users * (dated.users < ratings.n_users))) > 0.75
        else "random"
    )


def make_folds(ratings: Ratings, scheme: Scheme, n_folds: int, held_out_rows: int, seed: int) -> list[Fold]:
    """Folds that each hold out about `1 / n_folds` of the ratings, and about `held_out_rows` in all.

    Only users, items and times decide the cut, never a rating's value.
    """
    rng = np.random.default_rng([seed, 1])
    usable = make_cuts(ratings, scheme, n_folds, held_out_rows, seed, rng)
    folds = []
    unclaimed = np.ones(len(ratings), bool)
    n_affordable = count_folds(len(ratings), n_folds, held_out_rows)
    for fit, held in islice(usable, n_affordable):
        n_backdated = 0 if scheme == "random" else int(min(_BACKDATED_SHARE * fit.sum(), held_out_rows / 4))
        backdated = np.sort(rng.choice(len(ratings), n_backdated, replace=False))
        backdated = backdated[fit[backdated] & unclaimed[backdated]]
        fit[backdated] = unclaimed[backdated] = False
        folds.append(Fold(fit, held, backdated))
    if scheme != "random" and len(folds) < n_affordable:
        # Small data soon runs out of cuts in time. The folds to spare hold out more backdated rows.
        spare, size = rng.permutation(np.flatnonzero(unclaimed)), ceil(len(ratings) / n_folds)
        for start, stop in even_blocks(min(len(spare), held_out_rows // 5), size)[
            : n_affordable - len(folds)
        ]:
            backdated = np.sort(spare[start:stop])
            folds.append(Fold(_all_but(backdated, len(ratings)), backdated[:0], backdated))
    return folds


_Cuts = Iterator[tuple[Mask, Longs]]


def make_cuts(
    ratings: Ratings, scheme: Scheme, n_folds: int, most: int, seed: int, rng: np.random.Generator
) -> _Cuts:
    """The rows to fit and up to about `most` rows to hold out, for as many folds as the scheme has."""
    if len(ratings) < MIN_RATINGS:
        raise BlendError(
            f"A blend needs at least {MIN_RATINGS} ratings or distinct events, not {len(ratings)}."
        )
    if scheme != "random" and default_scheme(ratings) == "random":
        raise BlendError(f"Validation {scheme!r} needs varied timestamps. Use 'random'.")
    cuts = {
        "random": _random_cuts(ratings, n_folds, most, seed, rng),
        "latest": _latest_cuts(ratings, n_folds, most, rng, _NEWEST),
        "next": _latest_cuts(ratings, n_folds, most, rng, 1),
        "future": _future_cuts(ratings, n_folds, most, rng),
    }[scheme]
    usable = ((fit, held) for fit, held in cuts if len(held) and fit.any())
    if (first := next(usable, None)) is None:
        raise BlendError(f"Validation {scheme!r} finds nothing to hold out in these ratings. Use 'random'.")
    return chain([first], usable)


def _random_cuts(ratings: Ratings, n_folds: int, most: int, seed: int, rng: np.random.Generator) -> _Cuts:
    assignment = random_folds(len(ratings), n_folds, seed)
    for fold in range(n_folds):
        held = _sample(np.flatnonzero(assignment == fold), most, rng)
        yield _all_but(held, len(ratings)), held


def _latest_cuts(ratings: Ratings, n_folds: int, most: int, rng: np.random.Generator, newest: int) -> _Cuts:
    """Groups of users in turn give up their `newest` ratings; then the ones before those."""
    counts = np.trim_zeros(ratings.user_counts, "b")  # Users with only attributes must not move the cut.
    # Rounding at random leaves some users with no history, as some queries have none.
    affordable = (counts / 3 + rng.random(len(counts))).astype(np.int64)
    depth = np.minimum(newest, affordable if newest > 1 else counts)
    n_groups = max(1, round(depth.sum() / min(most, len(ratings) / n_folds)))
    group_of_user = rng.integers(n_groups, size=len(counts))
    shuffle_seed = rng.integers(2**32)
    for step, group in product(range(_MAX_STEPS_BACK), range(n_groups)):
        rows = np.flatnonzero((group_of_user == group)[ratings.users])
        if not len(rows):
            continue
        users, times = ratings.users[rows], ratings.times[rows]
        moment = np.cumsum(np.r_[True, (users[1:] != users[:-1]) | (times[1:] != times[:-1])])
        # Ratings of one moment stand in the order of their items, which must not decide who is newest.
        shuffled = rows[np.argsort(moment + np.random.default_rng(shuffle_seed).random(len(rows)))]
        n_newer = ratings.by_user.starts[users + 1] - 1 - rows
        removed = n_newer < (step + 1) * depth[users]
        if step:
            removed &= counts[users] >= (step + 2) * newest
        held = removed & (n_newer >= step * depth[users])
        yield _all_but(shuffled[removed], len(ratings)), np.sort(shuffled[held])


def _future_cuts(ratings: Ratings, n_folds: int, most: int, rng: np.random.Generator) -> _Cuts:
    """Cuts that step back through time, each predicting the period that follows it."""
    times = ratings.times[:: len(ratings) // 1_000_000 + 1]
    times = np.sort(times[times != NO_TIME])
    end = np.iinfo(np.int64).max
    for step in range(1, min(_MAX_STEPS_BACK, n_folds - 1) + 1):
        cut = times[int(len(times) * (1 - step / n_folds))]
        fit = ratings.times < cut
        yield fit, _sample(np.flatnonzero(~fit & (ratings.times < end)), most, rng)
        end = cut


def _sample(rows: Longs, most: int, rng: np.random.Generator) -> Longs:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def _all_but(rows: Longs, n_rows: int) -> Mask:
    keep = np.ones(n_rows, bool)
    keep[rows] = False
    return keep

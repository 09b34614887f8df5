"""Finding each user's best items while scoring few of them."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from base_models.core import (
    UNKNOWN,
    BlendError,
    Codes,
    Doubles,
    Events,
    Floats,
    Histories,
    Longs,
    Pairs,
    Sparse,
    even_blocks,
    parallel_map,
    serial_blas,
)
from base_models.rankers.propensity import CHANCE_WEIGHT, Propensity, rated_by
from blend.ensemble import Ensemble
from blend.serving.lists.approximation import Approximation
from blend.serving.lists.eligible import Audience
from blend.serving.lists.prepared import prepared
from blend.serving.lists.top_n import TopN

BLOCK_CELLS = 1 << 20
"""Users times items held at once by a thread."""
FEW_PAIRS = 250_000
"""A blend with no more users times items than this has every pair scored."""
FIRST_ROUND = 40
"""Candidates beyond the list's length."""
MARGIN = 5.0
"""An item is passed over if its estimate lies this many standard deviations of error below the list."""

_LOWEST = np.finfo(np.float32).min

Rank = Literal["rating", "likely"]


class Lists(NamedTuple):
    """A row per listed item, by user and rank."""

    positions: Longs
    """Positions among the users that were asked for."""
    items: Codes
    ranks: Longs
    """From 1."""
    scores: Doubles
    """What the list is ordered by."""
    predictions: Doubles | None
    """Ratings, not clipped, if they are predicted."""
    reasons: Codes | None = None
    """If asked for, a row of the history's items that did most, padded with `UNKNOWN`."""

    def take(self, rows: Longs) -> "Lists":
        return Lists._make(None if column is None else column[rows] for column in self)

    def rows_by_user(self) -> list[Longs]:
        return np.split(np.arange(len(self.ranks)), np.flatnonzero(self.ranks == 1))[1:]


@dataclass(frozen=True, eq=False)
class Search:
    """All that a worker needs to make lists. No step mixes one user's numbers with another's."""

    ensemble: Ensemble
    items: Codes
    """The items that may be listed, in rising order."""
    n: int
    approximation: Approximation | None
    propensity: Propensity | None
    keep_seen: bool

    @classmethod
    def of(cls, ensemble: Ensemble, items: Codes, n: int, rank: Rank, keep_seen: bool = False) -> Self:
        if ensemble.outside_names:
            raise BlendError(
                f"This blend needs predictions from {', '.join(ensemble.outside_names)} for each pair, so it "
                "cannot search the catalogue. Score your own candidates, or train it without them."
            )
        items = items[items < ensemble.history.n_items]
        history, n = ensemble.history, min(int(n), max(len(items), 1))
        small = len(items) <= 2 * (n + FIRST_ROUND) or history.n_users * history.n_items <= FEW_PAIRS
        approximation = (
            None if small else prepared(ensemble, Approximation, lambda: Approximation.of(ensemble))
        )
        propensity = (
            prepared(ensemble, Propensity, lambda: Propensity.of(history)) if rank == "likely" else None
        )
        return cls(
            ensemble,
            items,
            n,
            approximation and approximation.only(items),
            propensity and propensity.only(items),
            keep_seen,
        )

    def lists(self, audience: Audience) -> Lists:
        """The users' lists. Those with no rating and no limits of their own share one, which is made once."""
        search, users = self._knowing(audience)
        audience, which = audience._replace(users=users), np.arange(len(users))
        if all(part is None for part in audience[1:]):
            distinct, which = np.unique(users, return_inverse=True)
            audience = Audience(distinct)
        blocks = even_blocks(len(audience.users), max(BLOCK_CELLS // max(len(self.items), 1), 1)) or [(0, 0)]
        with serial_blas:
            found = parallel_map(lambda block: search._best(audience.take(np.arange(*block))), blocks)
        columns, utilities, scores = (np.concatenate(parts)[which] for parts in zip(*found, strict=True))
        positions, places = np.nonzero(columns >= 0)
        return Lists(
            positions,
            self.items[columns[positions, places]],
            places + 1,
            utilities[positions, places],
            scores[positions, places],
        )

    def histories(self, audience: Audience) -> Histories:
        """Each user's ratings, in their own units, with the added events."""
        history = self.ensemble.history
        own = history.of_users(np.append(UNKNOWN, audience.users * (audience.users < history.n_users)))
        values = self.ensemble.scale.restore(own.values)
        n_items = history.n_items if audience.added is None else audience.added.n_items
        events, users = (
            Events.build(own.pairs, values, own.n_users, n_items),
            np.arange(1, own.n_users, dtype=np.int32),
        )
        return (
            events.histories(users)
            if audience.added is None
            else events.histories_with(users, audience.added)
        )

    def scores(self, histories: Histories, items: Codes) -> Doubles:
        """The utilities of `items`, which has a row for each history, for visitors with those histories."""
        audience = Audience(np.zeros(len(histories), np.int32), added=histories)
        ensemble, users = audience.members_of(self.ensemble)
        scores = ensemble.score(Pairs.of(np.repeat(users, items.shape[1]), items.ravel())).values
        bonuses = self._bonuses(self._seen(ensemble, audience._replace(users=users)))
        own = np.take_along_axis(bonuses, np.searchsorted(self.items, items), axis=1)
        return self._standardised(scores).reshape(items.shape) + own

    def _knowing(self, audience: Audience) -> tuple[Self, Codes]:
        """A search that knows the added events too, and the users' codes: `UNKNOWN` if they rated nothing."""
        search, (ensemble, users) = self, audience.members_of(self.ensemble)
        if ensemble is not self.ensemble:
            search = replace(
                self,
                ensemble=ensemble,
                approximation=self.approximation and self.approximation.for_users_of(ensemble),
            )
        users = users * (users < ensemble.history.n_users)
        return search, users * (ensemble.history.user_counts[users] > 0)

    def _best(self, audience: Audience) -> tuple[Longs, Doubles, Doubles]:
        """Users by places: each entry's position in `items`, or -1, its utility and its score.

        An item's utility is its standardised score, plus a bonus for "likely". Each round scores a user's
        best estimated items, at most twice as many as the last, until the rest lie `MARGIN` below the list.
        """
        users, allowed, denied, _ = audience
        estimates, bonuses = self._estimates(audience)
        if allowed is not None:
            estimates[~allowed[:, self.items].toarray()] = -np.inf
        if denied is not None:
            estimates[denied[:, self.items].nonzero()] = -np.inf
        top = TopN(len(users), self.n)
        thresholds = np.full(len(users), _LOWEST)
        width = self.n + FIRST_ROUND if self.approximation else len(self.items)
        while len(open_rows := np.flatnonzero(estimates.max(axis=1, initial=-np.inf) >= thresholds)):
            left, cuts = estimates[open_rows], thresholds[open_rows]
            if width < len(self.items):
                cuts = np.maximum(cuts, np.partition(left, -width)[:, -width])
            rows, columns = np.divmod(np.flatnonzero(left >= cuts[:, None]), len(self.items))
            rows = open_rows[rows]
            scores = self.ensemble.score(Pairs.of(users[rows], self.items[columns])).values
            utilities = self._standardised(scores) + bonuses[rows, columns]
            top.add(rows, columns, scores, utilities, estimates[rows, columns])
            estimates[rows, columns] = -np.inf
            thresholds = np.maximum(top.thresholds(MARGIN), _LOWEST).astype(np.float32)
            thresholds[users == UNKNOWN] = _LOWEST  # The approximation knows nothing of the blend's fallback.
            width *= 2
        return top.columns, top.utilities, top.scores

    def _estimates(self, audience: Audience) -> tuple[Floats, Floats]:
        """Users by items: an optimistic estimate of each utility, or -inf if seen, and the bonus in it."""
        bonuses = self._bonuses(seen := self._seen(self.ensemble, audience))
        estimates = bonuses + (self.approximation.estimates(audience.users) if self.approximation else 0)
        if not self.keep_seen:
            estimates[seen[:, self.items].nonzero()] = -np.inf
        return estimates, bonuses

    def _bonuses(self, seen: Sparse) -> Floats:
        if self.propensity:
            return CHANCE_WEIGHT * self.propensity.log_chances(seen)
        return np.broadcast_to(np.float32(0), (seen.shape[0], len(self.items)))

    def _standardised(self, scores: Doubles) -> Doubles:
        """Quantised, so that the last bit of a sum cannot settle a tie."""
        return np.round((scores - self.ensemble.scale.mean) / self.ensemble.scale.deviation, 12)

    @staticmethod
    def _seen(ensemble: Ensemble, audience: Audience) -> Sparse:
        """Users by items. Added events count even if they have no rating."""
        rated, added = rated_by(ensemble.history, audience.users), audience.added
        if added is None or not len(added.items):
            return rated
        return rated.maximum(added.matrix(1)[:, : ensemble.history.n_items]).sorted_indices()

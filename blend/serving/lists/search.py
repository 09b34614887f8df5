"""Finding each user's best items while scoring few of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from base_models.core import (
    UNKNOWN,
    BlendError,
    Codes,
    Doubles,
    Floats,
    Longs,
    Pairs,
    even_blocks,
    parallel_map,
    serial_blas,
)
from base_models.rankers.propensity import CHANCE_WEIGHT, Propensity, rated_by
from blend.ensemble import Ensemble
from blend.serving.lists.approximation import Approximation
from blend.serving.lists.eligible import Audience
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
Part = TypeVar("Part")
_prepared: WeakKeyDictionary[Ensemble, dict[object, Any]] = WeakKeyDictionary()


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


@dataclass(frozen=True, eq=False)
class Search:
    """All that a worker needs to make lists. No step mixes one user's numbers with another's."""

    ensemble: Ensemble
    items: Codes
    """The items that may be listed, in rising order."""
    n: int
    approximation: Approximation | None
    propensity: Propensity | None

    @classmethod
    def of(cls, ensemble: Ensemble, items: Codes, n: int, rank: Rank) -> Self:
        if ensemble.outside_names:
            raise BlendError(
                f"This blend needs predictions from {', '.join(ensemble.outside_names)} for each pair, so it "
                "cannot search the catalogue. Score your own candidates, or train it without them."
            )
        items = items[items < ensemble.history.n_items]
        history, n = ensemble.history, min(int(n), max(len(items), 1))
        small = len(items) <= 2 * (n + FIRST_ROUND) or history.n_users * history.n_items <= FEW_PAIRS
        approximation = None if small else _once(ensemble, Approximation, lambda: Approximation.of(ensemble))
        propensity = _once(ensemble, Propensity, lambda: Propensity.of(history)) if rank == "likely" else None
        return cls(
            ensemble,
            items,
            n,
            approximation and approximation.only(items),
            propensity and propensity.only(items),
        )

    def lists(self, audience: Audience) -> Lists:
        """The users' lists. Those with no rating and no limits of their own share one, which is made once."""
        history = self.ensemble.history
        users = audience.users * (audience.users < history.n_users)
        users *= history.user_counts[users] > 0
        audience, which = audience._replace(users=users), np.arange(len(users))
        if audience.allowed is None and audience.denied is None:
            distinct, which = np.unique(users, return_inverse=True)
            audience = Audience(distinct)
        blocks = even_blocks(len(audience.users), max(BLOCK_CELLS // max(len(self.items), 1), 1)) or [(0, 0)]
        with serial_blas:
            found = parallel_map(lambda block: self._best(audience.take(slice(*block))), blocks)
        columns, utilities, scores = (np.concatenate(parts)[which] for parts in zip(*found, strict=True))
        positions, places = np.nonzero(columns >= 0)
        return Lists(
            positions,
            self.items[columns[positions, places]],
            places + 1,
            utilities[positions, places],
            scores[positions, places],
        )

    def _best(self, audience: Audience) -> tuple[Longs, Doubles, Doubles]:
        """Users by places: each entry's position in `items`, or -1, its utility and its score.

        An item's utility is its standardised score, plus a bonus for "likely". Each round scores a user's
        best estimated items, at most twice as many as the last, until the rest lie `MARGIN` below the list.
        """
        users, allowed, denied = audience
        estimates, bonuses = self._estimates(users)
        if allowed is not None:
            estimates[~allowed[:, self.items].toarray()] = -np.inf
        if denied is not None:
            estimates[denied[:, self.items].nonzero()] = -np.inf
        scale = self.ensemble.scale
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
            # Quantised, so that the last bit of a sum cannot settle a tie.
            utilities = np.round((scores - scale.mean) / scale.deviation, 12) + bonuses[rows, columns]
            top.add(rows, columns, scores, utilities, estimates[rows, columns])
            estimates[rows, columns] = -np.inf
            thresholds = np.maximum(top.thresholds(MARGIN), _LOWEST).astype(np.float32)
            thresholds[users == UNKNOWN] = _LOWEST  # The approximation knows nothing of the blend's fallback.
            width *= 2
        return top.columns, top.utilities, top.scores

    def _estimates(self, users: Codes) -> tuple[Floats, Floats]:
        """Users by items: an optimistic estimate of each utility, or -inf if rated, and the bonus in it."""
        rated = rated_by(self.ensemble.history, users)
        if self.propensity:
            bonuses = CHANCE_WEIGHT * self.propensity.log_chances(rated)
        else:
            bonuses = np.broadcast_to(np.float32(0), (len(users), len(self.items)))
        estimates = bonuses + (self.approximation.estimates(users) if self.approximation else 0)
        estimates[rated[:, self.items].nonzero()] = -np.inf
        return estimates, bonuses


def _once(ensemble: Ensemble, kind: object, make: Callable[[], Part]) -> Part:
    """Keep what is costly for as long as the ensemble lives, so that later calls start at once."""
    made = _prepared.setdefault(ensemble, {})
    if kind not in made:
        with serial_blas:
            made[kind] = make()
    return cast(Part, made[kind])

"""Finding each user's best items while scoring few of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar, cast, get_args
from weakref import WeakKeyDictionary

import numpy as np

from base_models import UNKNOWN, Pairs
from base_models.core.arrays import Codes, Doubles, Floats, Longs
from base_models.core.errors import BlendError, unknown_name
from base_models.core.threads import even_blocks, parallel_map, serial_blas
from blend.ensemble import Ensemble
from blend.model import Rank
from blend.recommending.picks import Picks, rated_by
from blend.recommending.sketch import Sketch
from blend.recommending.standings import Standings

BLOCK_CELLS = 1 << 20
"""Users times items held at once by a thread."""
FEW_PAIRS = 250_000
"""A blend with no more users times items than this has every pair scored."""
FIRST_ROUND = 40
"""Candidates beyond the list's length."""
CAUTION = 5.0
"""An item is passed over if it needs a surprise of this many standard deviations to enter the list."""
CHANCE_WEIGHT = 1 / 0.6
"""For "likely": what a unit of log chance is worth, in standard deviations of the rating."""

_LOWEST = np.finfo(np.float32).min

Part = TypeVar("Part")
_prepared: WeakKeyDictionary[Ensemble, dict[object, Any]] = WeakKeyDictionary()


class Lists(NamedTuple):
    """A row per listed item, by user and rank."""

    owners: Longs
    """Positions among the users that were asked for."""
    items: Codes
    ranks: Longs
    """From 1."""
    scores: Doubles
    """Not clipped."""


@dataclass(frozen=True, eq=False)
class Search:
    """All that a worker needs to make lists. No step mixes one user's numbers with another's."""

    ensemble: Ensemble
    items: Codes
    """The items that may be listed, in rising order."""
    n: int
    sketch: Sketch | None
    picks: Picks | None

    @classmethod
    def of(cls, ensemble: Ensemble, items: Codes, n: int, rank: Rank) -> Self:
        if not isinstance(n, int | np.integer) or n < 1:
            raise BlendError(f"The length of a list is {n!r}. Give a whole number from 1.")
        if rank not in get_args(Rank):
            raise unknown_name("rank", str(rank), get_args(Rank))
        if ensemble.outside_names:
            raise BlendError(
                f"This blend needs predictions from {', '.join(ensemble.outside_names)} for each pair, so it "
                "cannot search the catalogue. Score your own candidates, or train it without them."
            )
        history, n = ensemble.history, min(int(n), max(len(items), 1))
        small = len(items) <= 2 * (n + FIRST_ROUND) or history.n_users * history.n_items <= FEW_PAIRS
        sketch = None if small else _once(ensemble, Sketch, lambda: Sketch.of(ensemble))
        picks = _once(ensemble, Picks, lambda: Picks.of(history)) if rank == "likely" else None
        return cls(ensemble, items, n, sketch and sketch.only(items), picks and picks.only(items))

    def lists(self, users: Codes) -> Lists:
        """The lists of `users`. Those with no rating all share one, which is made once."""
        distinct, which = np.unique(
            users * (self.ensemble.history.user_counts[users] > 0), return_inverse=True
        )
        blocks = even_blocks(len(distinct), max(BLOCK_CELLS // max(len(self.items), 1), 1)) or [(0, 0)]
        with serial_blas:
            found = parallel_map(lambda block: self._best(distinct[slice(*block)]), blocks)
        columns, scores = (np.concatenate(parts)[which] for parts in zip(*found, strict=True))
        owners, places = np.nonzero(columns >= 0)
        return Lists(owners, self.items[columns[owners, places]], places + 1, scores[owners, places])

    def _best(self, users: Codes) -> tuple[Longs, Doubles]:
        """Users by places: each entry's position in `items`, or -1, and its score.

        Each round scores a user's most hopeful items, at most twice as many as the last. It ends when the
        rest would have to beat their hopes by far more than that user's scored items tend to.
        """
        hopes, bonuses = self._hopes(users)
        scale = self.ensemble.scale
        standings = Standings(len(users), self.n)
        bars = np.full(len(users), _LOWEST)
        width = self.n + FIRST_ROUND if self.sketch else len(self.items)
        while len(open_rows := np.flatnonzero(hopes.max(axis=1, initial=-np.inf) >= bars)):
            left, cuts = hopes[open_rows], bars[open_rows]
            if width < len(self.items):
                cuts = np.maximum(cuts, np.partition(left, -width)[:, -width])
            rows, columns = np.divmod(np.flatnonzero(left >= cuts[:, None]), len(self.items))
            rows = open_rows[rows]
            scores = self.ensemble.score(Pairs.of(users[rows], self.items[columns])).values
            # Rounded, so that the last bit of a sum cannot settle a tie.
            merits = np.round((scores - scale.mean) / scale.deviation, 12) + bonuses[rows, columns]
            standings.enter(rows, columns, scores, merits, hopes[rows, columns])
            hopes[rows, columns] = -np.inf
            bars = np.maximum(standings.bars(CAUTION), _LOWEST).astype(np.float32)
            bars[users == UNKNOWN] = _LOWEST  # The sketch knows nothing of the blend's fallback.
            width *= 2
        return standings.columns, standings.scores

    def _hopes(self, users: Codes) -> tuple[Floats, Floats]:
        """Users by items: a generous guess at each merit, or -inf if rated, and the part that chance adds."""
        rated = rated_by(self.ensemble.history, users)
        if self.picks:
            bonuses = CHANCE_WEIGHT * self.picks.log_chances(rated)
        else:
            bonuses = np.broadcast_to(np.float32(0), (len(users), len(self.items)))
        hopes = bonuses + (self.sketch.hopes(users) if self.sketch else 0)
        hopes[rated[:, self.items].nonzero()] = -np.inf
        return hopes, bonuses


def _once(ensemble: Ensemble, kind: object, make: Callable[[], Part]) -> Part:
    """Keep what is costly for as long as the ensemble lives, so that later calls start at once."""
    made = _prepared.setdefault(ensemble, {})
    if kind not in made:
        with serial_blas:
            made[kind] = make()
    return cast(Part, made[kind])

"""The fitted rankers and stacker of a blend of lists, on integer codes."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, InstanceOf

from base_models.core import (
    UNKNOWN,
    BlendError,
    Codes,
    Component,
    Events,
    Floats,
    Histories,
    Longs,
    Mask,
    Ranker,
    Sparse,
    parallel_map,
    serial_blas,
)
from blend.ensemble.candidates import N_CANDIDATES, Rankings, history_blocks
from blend.stackers.lists import Candidates, ListStacker


class TopItems(NamedTuple):
    """Users by places, best first. A list that runs out of items ends in `UNKNOWN`, with the score -inf."""

    items: Codes
    scores: Floats


class ListEnsemble(Component):
    """Rankers fitted on `events`, and the stacker that orders their candidates.

    With no stacker there is one ranker, whose own lists are served.
    """

    events: InstanceOf[Events]
    rankers: list[InstanceOf[Ranker]]
    stacker: InstanceOf[ListStacker] | None = None
    shares: list[float] = Field(default_factory=list)
    """Each ranker's share of the candidates."""
    attributes: list[InstanceOf[np.ndarray]] = Field(default_factory=list)
    """The columns of the users' and of the items' attributes that the stacker reads."""

    @property
    def ranker_names(self) -> list[str]:
        return [ranker.label for ranker in self.rankers]

    def top(
        self,
        users: Histories | Codes | Longs,
        n: int,
        eligible: Mask | None = None,
        allow: Sparse | None = None,
        deny: Sparse | None = None,
        keep_seen: bool = False,
    ) -> TopItems:
        """Each user's best unseen items, on all of the job's threads. No list depends on the other users.

        Args:
            users: Histories, or user codes. `UNKNOWN`, and any code past the known ones, has no history.
            n: The length of a list. There are fewer places only if fewer items are eligible.
            eligible: Which item codes may be listed at all. By default, all.
            allow: A row for each of `users`, which marks the only items that they may get.
            deny: A row for each of `users`, which marks items that they may not get.
            keep_seen: Whether a history's own items may be listed too.
        """
        if not isinstance(users, Histories):
            users = np.where(np.asarray(users, np.int64) < self.events.n_users, users, UNKNOWN)
        eligible = (np.arange(self.events.n_items) != UNKNOWN) & (True if eligible is None else eligible)
        n = min(n, int(np.count_nonzero(eligible)))
        top = TopItems(np.zeros((len(users), n), np.int32), np.zeros((len(users), n), np.float32))

        def list_block(block: tuple[int, int]) -> None:
            rows = np.arange(*block)
            own = users.take(rows) if isinstance(users, Histories) else self.events.histories(users[rows])
            rankings = Rankings.of(self.rankers, own)
            allowed = (rankings.unseen | keep_seen) & eligible
            if allow is not None:
                allowed &= allow[rows].astype(bool).toarray()
            if deny is not None:
                allowed[deny[rows].nonzero()] = False
            top.items[rows], top.scores[rows] = self._best(rankings, allowed, n)

        with serial_blas:
            parallel_map(list_block, history_blocks(len(users) if n else 0, self.events.n_items, n))
        return top

    def scores(self, histories: Histories, items: Codes) -> Floats:
        """What `top` would score `items`, which has a row for each history."""

        def score_block(block: tuple[int, int]) -> Floats:
            rankings = Rankings.of(self.rankers, histories.take(np.arange(*block)))
            own = items[slice(*block)]
            if self.stacker is None:
                return np.take_along_axis(rankings.scores[0], own, axis=1)
            return self.stacker.predict(rankings.described(own, self.attributes))

        with serial_blas:
            return np.vstack(parallel_map(score_block, history_blocks(len(items), self.events.n_items)))

    def for_users(self, users: Codes) -> Self:
        """A copy that holds no event of the other users. The codes `users` become their positions."""
        events = self.events.of_users(users[users < self.events.n_users])
        if not len(events):
            raise BlendError("That would forget every event. Delete the artifact instead.")
        return self.unfitted(events=events, rankers=[ranker.with_events(events) for ranker in self.rankers])

    def updated(self, new: Events) -> Self:
        """A copy that knows the events `new` too, and can serve their users and items.

        Every ranker reads the longer histories. Those that are slow to fit are refitted only once stale.
        """
        events = self.events.merged(new)
        return self.unfitted(events=events, rankers=parallel_map(lambda r: r.update(events), self.rankers))

    def _best(self, rankings: Rankings, allowed: Mask, n: int) -> TopItems:
        if self.stacker is None:
            items = rankings.best(allowed, [n])[0]
            scores = np.take_along_axis(rankings.scores[0], items, axis=1)
            return TopItems(items, np.where(items == UNKNOWN, np.float32(-np.inf), scores))
        width = max(n, N_CANDIDATES)
        return stacked(
            self.stacker, rankings.candidates(allowed, np.array(self.shares), width, self.attributes), n
        )


def stacked(stacker: ListStacker, candidates: Candidates, n: int) -> TopItems:
    """The `n` candidates of each query that `stacker` scores highest."""
    scores = stacker.predict(candidates)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    return TopItems(np.take_along_axis(candidates.items, order, 1), np.take_along_axis(scores, order, 1))

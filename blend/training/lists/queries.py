"""Folds of events, as queries: a history, and the held-out hits that its list should find."""

from dataclasses import dataclass, replace
from itertools import islice
from math import ceil

import numpy as np

from base_models.core import Codes, Events, Histories, Longs, Mask, Sparse, ranges
from blend.training.folds import Fold, default_scheme, make_cuts
from blend.training.recipe import Recipe

_MOST_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Queries:
    """One fold's queries. Each has at least one hit to find."""

    users: Codes
    wanted: Sparse
    """Queries by items."""
    final: Mask
    """Whether a query asks for what the scheme holds out. The others are only there to learn from."""
    timelines: Histories
    """For each user, the events that the fold fits and then those that it holds out."""
    owners: Longs
    lengths: Longs
    """A query's history is so many entries from the start of its owner's timeline."""

    def __len__(self) -> int:
        return len(self.users)

    def histories(self, queries: Longs) -> Histories:
        return self.timelines.take(self.owners[queries], self.lengths[queries])


def most_queries(recipe: Recipe, events: Events) -> int:
    """How many queries to ask in all: fewer where a large catalogue or long histories make each one slow."""
    work = events.n_items + 200 * len(events) / np.count_nonzero(events.user_counts)
    return ceil(recipe.held_out_rows * np.clip(4500 / work, 0.08, 0.3))


def make_queries(events: Events, recipe: Recipe, seed: int) -> tuple[list[Fold], list[Queries]]:
    """As many folds as it takes to ask enough queries, and the queries of each.

    One event a user is little for a stacker to learn from. So for "next", a fold holds out a user's few
    newest events, and each is asked for in turn, given all before it. Only the newest is `final`.
    """
    scheme, rng = recipe.validation or default_scheme(events), np.random.default_rng([seed, 2])
    cut = "latest" if scheme == "next" and default_scheme(events) == "latest" else scheme
    cuts = make_cuts(events, cut, recipe.n_folds, recipe.held_out_rows, seed, rng)
    # After a cut in time, a stacker must be judged on another period than those that it fitted.
    fewest = _MOST_FOLDS if scheme == "future" else 1
    folds, room = [], most_queries(recipe, events)
    asked: list[Queries] = []
    for fit, held in islice(cuts, _MOST_FOLDS):
        folds.append(Fold(fit, held, held[:0]))
        asked.append(ask(events, folds[-1], scheme == "next", room // max(fewest - len(asked), 1), rng))
        room -= len(asked[-1])
        if len(folds) >= fewest and room < len(asked[-1]) / 2:
            break
    return folds, asked


def ask(events: Events, fold: Fold, in_turn: bool, most: int, rng: np.random.Generator) -> Queries:
    """The queries of a random sample of users, about `most` of them."""
    is_hit = events.likes(events.values[fold.held])
    users, n_hits = np.unique(events.users[fold.held[is_hit]], return_counts=True)
    n_queries = n_hits.sum() if in_turn else len(users)
    users = users[rng.random(len(users)) * n_queries < most]

    rows, everything = (
        ranges(events.by_user.starts[users], events.user_counts[users]),
        events.histories(users),
    )
    held = np.isin(rows, fold.held)
    kept = np.flatnonzero(held | fold.fit[rows])
    kept = kept[np.lexsort((held[kept], everything.owners[kept]))]
    timelines = everything.rearranged(kept, np.bincount(everything.owners[kept], minlength=len(users)))
    hits = held[kept] & events.likes(timelines.values)
    if in_turn:
        entries = np.flatnonzero(hits)
        owners = timelines.owners[entries].astype(np.int64)
        lengths, final = entries - timelines.starts[owners], timelines.steps_back[entries] == 0
        wanted = replace(timelines.rearranged(entries, np.ones_like(entries)), features=None)
    else:
        owners, final = np.arange(len(users)), np.ones(len(users), bool)
        lengths, wanted = timelines.subset(~held[kept]).lengths, timelines.subset(hits)
    return Queries(users[owners], wanted.matrix(1), final, timelines, owners, lengths)

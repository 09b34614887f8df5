"""A table's ratings beside what a blend predicted for them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from base_models.core import BlendError, Codes, Doubles, Floats, Mask
from blend.ensemble.history import find_rows
from blend.serving.scoring import Scorer
from blend.tables import Batch, Source
from blend.tables.rating_values import check_rating_values


class ScoredRatings(NamedTuple):
    """A row per rating. Ids that the blend does not know have codes of their own, past its vocabularies."""

    users: Codes
    items: Codes
    ratings: Floats
    predictions: Doubles
    by_model: Floats
    covered: Mask
    trained_on: Mask

    def take(self, rows: Mask) -> "ScoredRatings":
        return ScoredRatings._make(column[rows] for column in self)


def score_ratings(
    scorer: Scorer, batches: Iterable[Batch], outside: Sequence[Source] = ()
) -> tuple[ScoredRatings, int]:
    """The rows that have a rating, and the number of rows that have none."""
    ensemble, users, items = scorer.artifact.ensemble, scorer.artifact.users, scorer.artifact.items
    clip, parts = ensemble.scale.clip, []
    for batch, pairs, scores in scorer.score(batches, outside, by_model=True):
        codes = pairs.users, pairs.items
        if not (pairs.users.all() and pairs.items.all()):
            users, items = users.extended(batch.users), items.extended(batch.items)
            codes = users.encode(batch.users), items.encode(batch.items)
        by_model, trained_on = (
            clip(scores.by_model).astype(np.float32),
            find_rows(ensemble.history, pairs) >= 0,
        )
        parts.append(
            (*codes, batch.values, ensemble.finish(scores.values), by_model, scores.covered, trained_on)
        )
    scored = ScoredRatings._make(map(np.concatenate, zip(*parts, strict=True)))
    empty = np.isnan(scored.ratings)
    if empty.all():
        raise BlendError("The table holds no rating to measure against. Check it, or name one with --rating.")
    scored = scored.take(~empty)
    check_rating_values(scored.ratings, batch.columns, "the table", scorer.artifact.sample_ratings())
    return scored, int(empty.sum())

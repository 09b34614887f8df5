"""What a blend answered for each row of a table of ratings, and which of those rows can test it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from base_models import Pairs
from base_models.core.arrays import Codes, Doubles, Floats, Mask
from base_models.core.errors import BlendError
from blend.history import find_rows
from blend.tables import Columns, Source, Vocabulary, canonical_ids

if TYPE_CHECKING:
    from blend.model import Blend


class Answers(NamedTuple):
    """A row per rating. Ids that the blend does not know have codes of their own, past its vocabularies."""

    users: Codes
    items: Codes
    ratings: Floats
    errors: Doubles
    model_errors: Floats
    """A column per base model."""
    trained_on: Mask

    def take(self, rows: Mask) -> "Answers":
        return Answers._make(column[rows] for column in self)


def collect_answers(
    blend: "Blend", source: Source, columns: Columns, outside: Sequence[Source]
) -> tuple[Answers, int]:
    """The answers for the rows that have a rating, and the number of rows that have none."""
    fitted = blend.fitted
    scale = fitted.ensemble.scale
    users, items = _Coder(fitted.users), _Coder(fitted.items)
    parts = []
    for batch, pairs, scores, predictions, _ in blend.scored(source, columns, outside, need_rating=True):
        assert batch.values is not None
        users.add(batch.users, pairs.users)
        items.add(batch.items, pairs.items)
        model_errors = (scale.clip(scores.by_model) - batch.values[:, None]).astype(np.float32)
        trained_on = find_rows(fitted.ensemble.history, pairs) >= 0
        parts.append((batch.values, predictions - batch.values, model_errors, trained_on))
    answers = Answers._make([users.codes(), items.codes(), *map(np.concatenate, zip(*parts, strict=True))])
    empty = np.isnan(answers.ratings)
    if empty.all():
        raise BlendError("The table holds no rating to measure against. Check it, or name one with --rating.")
    answers = answers.take(~empty)
    scale.widened(answers.ratings)  # Refuses ratings on another scale.
    return answers, int(empty.sum())


def known_pairs(blend: "Blend", answers: Answers) -> Pairs:
    """The rows as undated queries, with every unknown id back at the reserved code."""
    users, items = answers.users, answers.items
    return Pairs.of(users * (users < len(blend.fitted.users)), items * (items < len(blend.fitted.items)))


class _Coder:
    """Codes that tell unknown ids apart, where a blend gives them all the same one."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._codes: list[Codes] = []
        self._strangers: list[pl.Series] = []

    def add(self, ids: pl.Series, codes: Codes) -> None:
        self._codes.append(codes)
        self._strangers.append(canonical_ids(ids.filter(pl.Series(codes == 0))))

    def codes(self) -> Codes:
        codes, strangers = np.concatenate(self._codes), pl.concat(self._strangers)
        if len(strangers):
            codes[codes == 0] = len(self._vocabulary) + strangers.rank("dense").fill_null(0).to_numpy()
        return codes

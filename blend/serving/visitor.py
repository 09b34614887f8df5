"""`Visitor`: lists and predictions for a history that the blend has not learned."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from base_models.core import UNKNOWN, BlendError, Codes, Doubles, Histories, Pairs, serial_blas, thread_budget
from blend.ensemble import Artifact, Ensemble
from blend.progress import Progress
from blend.serving.lists.batches import list_columns
from blend.serving.lists.eligible import Audience, Limits, limited
from blend.serving.lists.histories import listed, read_times
from blend.serving.lists.lister import Lister, ListOptions
from blend.serving.lists.search import Rank
from blend.tables.id_lists import Ids


class Visitor:
    """One history, served by the blend as it was when `Blend.visitor` was called, on the calling thread.

    Attributes:
        n_unknown: How many of the history's events were ignored, because the blend does not know the item.
    """

    def __init__(self, artifact: Artifact, history: Histories, n_unknown: int) -> None:
        self._artifact, self.n_unknown = artifact, n_unknown
        self._audience = Audience(np.array([UNKNOWN], np.int32), added=history)

    def recommend(
        self,
        n: int = 10,
        *,
        allow: Ids | None = None,
        deny: Ids | None = None,
        min_support: int | None = None,
        rank: Rank = "likely",
        keep_seen: bool = False,
        diversity: float = 0.0,
        why: bool = False,
    ) -> pl.DataFrame:
        """The `n` best items, as `item`, `rank` and `score`, with any `title` and `why`.

        Args:
            allow, deny: Only these items, or never these.
            min_support, rank, keep_seen, diversity, why: As in `Blend.recommend`.

        Raises:
            BlendError: If an option is invalid.
        """
        artifact, options = self._artifact, ListOptions(n, rank, keep_seen, diversity, why)
        allowed, denied, items = limited(artifact, Limits(allow, deny, min_support), rank, Progress().say)
        if allowed or denied:
            raise BlendError("A visitor has no id, so give `allow` and `deny` as plain lists of items.")
        with thread_budget(1):
            lists = Lister.of(artifact, items, options).lists(self._audience)
        return pl.DataFrame(list_columns(artifact, lists._replace(predictions=None)))

    def predict(self, items: Iterable[Any], times: Iterable[Any] | None = None) -> Doubles:
        """A rating for each of `items`, at `times` or with no date. An unknown item gets a fallback.

        Raises:
            BlendError: If the blend predicts no ratings or needs outside predictions, or a time is invalid.
        """
        codes = self._artifact.items.encode_few(listed(items, "items"))
        seconds = read_times(self._artifact, times, codes)
        with thread_budget(1), serial_blas:
            ensemble, user = self._as_member
            scores = ensemble.score(Pairs.of(user.repeat(len(codes)), codes, seconds))
        return ensemble.finish(scores.values)

    @cached_property
    def _as_member(self) -> tuple[Ensemble, Codes]:
        return self._audience.members_of(self._artifact.ensemble)

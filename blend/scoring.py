"""Scoring a stream of pairs in bounded memory."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from base_models import Pairs
from base_models.core.arrays import Doubles, Longs
from base_models.core.errors import BlendError
from blend.blender import STATUSES
from blend.ensemble import Ensemble, Scores
from blend.fitted import Fitted
from blend.runners import Runner
from blend.tables import Batch

BATCH_ROWS = 131_072

LookUp = Callable[[pl.Series, pl.Series], Doubles]
"""Another tool's predictions for user ids and item ids."""


class Scored(NamedTuple):
    batch: Batch
    pairs: Pairs
    scores: Scores
    predictions: Doubles
    """Clipped to the rating scale."""
    statuses: Longs


def score_batches(
    fitted: Fitted,
    batches: Iterable[Batch],
    runner: Runner,
    outside: Mapping[str, LookUp],
    level: float | None = None,
) -> Iterator[Scored]:
    """Score batches side by side, and yield them in order. Only codes travel to the runner."""
    ensemble = fitted.ensemble
    in_flight: deque[tuple[Batch, Pairs]] = deque()

    def tasks() -> Iterator[tuple[Pairs, dict[str, Doubles], float | None]]:
        for batch in batches:
            pairs = fitted.encode(batch)
            in_flight.append((batch, pairs))
            yield pairs, {name: look_up(batch.users, batch.items) for name, look_up in outside.items()}, level

    for scores in runner.map(_score, ensemble, tasks()):
        batch, pairs = in_flight.popleft()
        yield Scored(batch, pairs, scores, ensemble.scale.clip(scores.values), ensemble.statuses(pairs))


def _score(ensemble: Ensemble, task: tuple[Pairs, dict[str, Doubles], float | None]) -> Scores:
    return ensemble.score(*task)


def as_table(ensemble: Ensemble, scored: Scored, explain: bool, interval: bool) -> pl.DataFrame:
    """The input's columns, then the new ones. An input column with a new one's name gains `_input`."""
    clip, predictions = ensemble.scale.clip, scored.predictions
    added = {"prediction": predictions, "status": pl.Series(STATUSES).gather(scored.statuses)}
    if interval:
        added["lower"] = clip(predictions - scored.scores.half_widths)
        added["upper"] = clip(predictions + scored.scores.half_widths)
    if explain:
        for name, values in zip(ensemble.model_names, scored.scores.by_model.T, strict=True):
            added[f"prediction_{name}"] = clip(values)
        added["user_support"] = ensemble.history.user_counts[scored.pairs.users]
        added["item_support"] = ensemble.history.item_counts[scored.pairs.items]
    rows = scored.batch.rows
    for name in added.keys() & set(rows.columns):
        free = name
        while free in rows.columns:
            free += "_input"
        rows = rows.rename({name: free})
    return rows.hstack(pl.DataFrame(added))


class GateError(BlendError):
    """A check that the caller asked for did not pass. The command line exits with status 1."""


@dataclass
class Tally:
    """How many rows had each status."""

    counts: Counter[str] = field(default_factory=Counter)

    def add(self, statuses: Longs) -> None:
        self.counts.update(dict(zip(STATUSES, np.bincount(statuses, minlength=4).tolist(), strict=True)))

    @property
    def unknown_share(self) -> float:
        return (self.counts.total() - self.counts["ok"]) / max(self.counts.total(), 1)

    def require_unknown_at_most(self, share: float | None) -> None:
        if share is not None and self.unknown_share > share:
            raise GateError(
                f"{self.unknown_share:.2%} of the rows have an unknown user or item, above the limit of "
                f"{share:.2%}. Nothing was written."
            )

    def summary(self) -> dict[str, float]:
        return {"rows": self.counts.total(), **self.counts, "unknown_share": self.unknown_share}

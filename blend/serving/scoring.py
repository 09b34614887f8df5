"""Scoring a stream of pairs in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from base_models.core import Doubles, GateError, Pairs
from blend.ensemble import Artifact, Ensemble, Scores
from blend.outside.joining import read_outside
from blend.progress import Progress
from blend.runners import Runner
from blend.stackers.out_of_fold import Status
from blend.storage.atomic import PathLike
from blend.tables import Batch, Columns, Source, read_batches, write_table
from blend.tables.columns import NO_COLUMN

BATCH_ROWS = 262_144
_STATUSES = [status.name.lower() for status in Status]
_Task = tuple[Pairs, dict[str, Doubles], float | None, bool]


@dataclass(frozen=True, eq=False)
class Scorer:
    """An artifact, with where its work runs and where progress is shown."""

    artifact: Artifact
    runner: Runner
    progress: Progress

    def read(self, source: Source, columns: Columns, need_rating: bool = False) -> Iterator[Batch]:
        if self.artifact.ensemble.time_span is None:  # Dates go unused, so a fault in them must not matter.
            columns = replace(columns, time=NO_COLUMN)
        remembered = self.artifact.columns
        return read_batches(
            source, columns, remembered=remembered, need_rating=need_rating, batch_rows=BATCH_ROWS
        )

    def score(
        self,
        batches: Iterable[Batch],
        outside: Sequence[Source] = (),
        level: float | None = None,
        by_model: bool = False,
    ) -> Iterator[tuple[Batch, Pairs, Scores]]:
        """Score batches side by side, and yield them in order. Only codes travel to the runner."""
        ensemble = self.artifact.ensemble
        look_ups = read_outside(outside, ensemble.outside_names)
        in_flight: deque[tuple[Batch, Pairs]] = deque()

        def tasks() -> Iterator[_Task]:
            for batch in batches:
                pairs = self.artifact.encode(batch)
                in_flight.append((batch, pairs))
                looked_up = {name: find(batch.users, batch.items) for name, find in look_ups.items()}
                yield pairs, looked_up, level, by_model

        with self.progress.bar("Scoring") as show:
            for scores in self.runner.map(_score, ensemble, tasks()):
                batch, pairs = in_flight.popleft()
                yield batch, pairs, scores
                show(batch.progress)

    def tables(
        self, source: Source, columns: Columns, outside: Sequence[Source], explain: bool, level: float | None
    ) -> Iterator[pl.DataFrame]:
        """The input's columns, then the new ones. An input column with a new one's name gains `_input`."""
        ensemble, clip = self.artifact.ensemble, self.artifact.ensemble.scale.clip
        for batch, pairs, scores in self.score(self.read(source, columns), outside, level, explain):
            predictions, rows = ensemble.finish(scores.values), batch.rows
            added = {"prediction": predictions, "status": pl.Series(_STATUSES).gather(scores.statuses)}
            if level:
                added["lower"] = clip(predictions - scores.half_widths)
                added["upper"] = clip(predictions + scores.half_widths)
            if explain:
                for name, values in zip(ensemble.model_names, scores.by_model.T, strict=True):
                    added[f"prediction_{name}"] = clip(values)
                added["user_support"] = ensemble.history.user_counts[pairs.users]
                added["item_support"] = ensemble.history.item_counts[pairs.items]
            for name in added.keys() & set(rows.columns):
                free = name
                while free in rows.columns:
                    free += "_input"
                rows = rows.rename({name: free})
            yield rows.hstack(pl.DataFrame(added))

    def write(
        self,
        output: PathLike,
        tables: Iterable[pl.DataFrame],
        max_unknown: float | None,
        inputs: list[object],
    ) -> dict[str, float]:
        """Write `tables` unless too many of their rows have an unknown id, and count each status."""
        summary: dict[str, float] = dict.fromkeys(["rows", *_STATUSES], 0)

        def counted() -> Iterator[pl.DataFrame]:
            for table in tables:
                # Grouping text is slow, and most rows are "ok".
                unknown = table["status"].filter(table["status"] != "ok")
                counts = [("rows", len(table)), ("ok", len(table) - len(unknown))]
                for status, count in counts + unknown.value_counts().rows():
                    summary[status] += count
                yield table
            summary["unknown_share"] = share = (summary["rows"] - summary["ok"]) / max(summary["rows"], 1)
            if max_unknown is not None and share > max_unknown:
                raise GateError(
                    f"{share:.2%} of the rows have an unknown user or item, above the limit of "
                    f"{max_unknown:.2%}. Nothing was written."
                )

        write_table(output, counted(), inputs=inputs, say=self.progress.say)
        return summary


def _score(ensemble: Ensemble, task: _Task) -> Scores:
    return ensemble.score(*task)

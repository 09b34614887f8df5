"""One job: fit a model or a ranker on a fold, or on everything."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from base_models.core import (
    BlendError,
    Cost,
    Events,
    Model,
    Ranker,
    Ratings,
    State,
    derive_seed,
    flatten,
    restore,
)
from blend.ensemble import MetaFeatures
from blend.ensemble.history import time_span_of
from blend.ensemble.inputs import label_queries
from blend.ensemble.scale import Scale
from blend.training.folds import Fold

_preparing = threading.Lock()

Result = dict[str, Any]


class Job(NamedTuple):
    model: Model | Ranker
    fold: int | None
    """None for the last fit, on all ratings."""


@dataclass(eq=False)
class Workload:
    """What all jobs share: the raw ratings, or the events, and their folds."""

    ratings: Ratings
    folds: list[Fold]
    seed: int
    fold_effort: float = 1.0
    _prepared: dict[int | None, tuple[Scale, Ratings]] = field(default_factory=dict)
    _events: dict[int, Events] = field(default_factory=dict)

    def fold_jobs(self, models: list[Model]) -> list[Job]:
        return [Job(model, fold) for model in models for fold in range(len(self.folds))]

    def fitting_rows(self, fold: int | None) -> tuple[Scale, Ratings]:
        """A fold's rows, standardised on themselves alone. Its jobs share one copy."""
        with _preparing:
            if fold not in self._prepared:
                if fold is None:
                    self._prepared.clear()  # The folds are done with.
                rows = self.ratings if fold is None else self.ratings.subset(self.folds[fold].fit)
                scale = Scale.of(rows.values)
                self._prepared[fold] = scale, scale.standardise(rows)
            return self._prepared[fold]

    def fitting_events(self, fold: int | None) -> Events:
        """A fold's rows as they are, for rankers. Its jobs share one copy."""
        events = cast(Events, self.ratings)
        with _preparing:
            if fold is None:
                self._events.clear()
            elif fold not in self._events:
                self._events[fold] = events.subset(self.folds[fold].fit)
            return events if fold is None else self._events[fold]

    def to_fit(self, job: Job) -> Model | Ranker:
        if job.fold is None or self.fold_effort == 1 or isinstance(job.model, Ranker):
            return job.model
        return job.model.abridged(self.fold_effort, self.ratings)

    def cost(self, job: Job) -> Cost:
        return self.to_fit(job).cost(self.ratings)  # type: ignore[arg-type]  # Rankers come with events.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": {}, "_events": {}}


def run_job(workload: Workload, job: Job) -> Result:
    """A model's forecast for a fold's held-out queries, or else what was fitted; and its seconds."""
    seed = derive_seed(workload.seed, job.model.label, job.fold, job.model.random_state)
    if isinstance(job.model, Ranker):
        events, started = workload.fitting_events(job.fold), time.perf_counter()
        result = _as_state(job.model.unfitted(random_state=seed).fit(events), {"events": events})
        return result | {"seconds": time.perf_counter() - started}
    scale, rows = workload.fitting_rows(job.fold)
    started = time.perf_counter()
    model = cast(Model, workload.to_fit(job)).unfitted(random_state=seed).fit(rows)
    if job.fold is None:
        result = _as_state(model, {"history": rows})
    else:
        queries = workload.folds[job.fold].queries(workload.ratings)[1]
        result = {"forecast": vars(model.forecast(queries))}
        if isinstance(model, MetaFeatures):  # Every fold has this job, so it reports on the fold itself.
            result |= {"scale": scale, "labels": list(label_queries(queries, rows, time_span_of(rows)))}
    return result | {"seconds": time.perf_counter() - started}


def fitted_model(result: Result, history: Ratings) -> Model:
    return cast(Model, _from_state(result, {"history": history}))


def fitted_ranker(result: Result, events: Events) -> Ranker:
    return cast(Ranker, _from_state(result, {"events": events}))


def seconds_by_model(results: Mapping[Job, Result]) -> Counter[str]:
    seconds: Counter[str] = Counter()
    for job, result in results.items():
        seconds[job.model.label] += result["seconds"]
    return seconds


def _as_state(fitted: Model | Ranker, shared: Mapping[str, Ratings]) -> Result:
    """As plain state it travels and is cached without its rows. One that cannot be saved goes whole."""
    with suppress(BlendError):
        return flatten(fitted, shared)._asdict()
    return {"model": fitted}


def _from_state(result: Result, shared: Mapping[str, Ratings]) -> object:
    return result.get("model") or restore(State(result["tree"], result["arrays"]), shared)

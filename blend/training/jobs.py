"""One job: fit a model on a fold, or on everything."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from base_models.core import BlendError, Model, Ratings, State, derive_seed, flatten, restore
from blend.ensemble import MetaFeatures
from blend.ensemble.history import time_span_of
from blend.ensemble.inputs import label_queries
from blend.ensemble.scale import Scale
from blend.training.folds import Fold

_preparing = threading.Lock()

Result = dict[str, Any]


class Job(NamedTuple):
    model: Model
    fold: int | None
    """None for the last fit, on all ratings."""


@dataclass(eq=False)
class Workload:
    """What all jobs share: the raw ratings and their folds."""

    ratings: Ratings
    folds: list[Fold]
    seed: int
    _prepared: dict[int | None, tuple[Scale, Ratings]] = field(default_factory=dict)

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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": {}}


def run_job(workload: Workload, job: Job) -> Result:
    """The forecast for a fold's held-out queries, or the model fitted on everything; and its seconds."""
    scale, rows = workload.fitting_rows(job.fold)
    started = time.perf_counter()
    seed = derive_seed(workload.seed, job.model.label, job.fold, job.model.random_state)
    model = job.model.unfitted(random_state=seed).fit(rows)
    result: Result = {"model": model}
    if job.fold is None:
        # As plain state it travels and is cached without its history. One that cannot be saved goes whole.
        with suppress(BlendError):
            tree, arrays = flatten(model, {"history": rows})
            result = {"tree": tree, "arrays": arrays}
    else:
        queries = workload.folds[job.fold].queries(workload.ratings)[1]
        result = {"forecast": vars(model.forecast(queries))}
        if isinstance(model, MetaFeatures):  # Every fold has this job, so it reports on the fold itself.
            result |= {"scale": scale, "labels": list(label_queries(queries, rows, time_span_of(rows)))}
    return result | {"seconds": time.perf_counter() - started}


def fitted_model(result: Result, history: Ratings) -> Model:
    model: Model = result.get("model") or restore(
        State(result["tree"], result["arrays"]), {"history": history}
    )
    return model

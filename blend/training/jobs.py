"""One job: fit a model on a fold, or on everything."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from base_models import NO_TIME, Model, Pairs, Ratings
from base_models.core.arrays import Longs
from base_models.core.errors import BlendError
from base_models.core.state import State, flatten, restore
from blend.ensemble import signal_name
from blend.scale import Scale
from blend.seeds import derive_seed
from blend.validation import Fold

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

    def held_out(self, fold: int) -> tuple[Longs, Pairs]:
        """Rows and their queries: the held-out ones, the backdated ones, then both with any dates hidden."""
        once = np.concatenate([self.folds[fold].held, self.folds[fold].backdated])
        rows = np.tile(once, 2 if self.ratings.time_span else 1)
        queries = self.ratings.pairs.take(rows)
        queries.times[len(once) :] = NO_TIME
        return rows, queries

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
        forecast = model.forecast(workload.held_out(job.fold)[1])
        result = {
            "predictions": scale.restore(forecast.values),
            "covered": forecast.covered,
            "signals": {signal_name(model, name): hint for name, hint in forecast.signals.items()},
        }
    return result | {"seconds": time.perf_counter() - started}


def fitted_model(result: Result, history: Ratings) -> Model:
    model: Model = result.get("model") or restore(
        State(result["tree"], result["arrays"]), {"history": history}
    )
    return model

"""Training to a deadline: leaving out what would overrun, and spending what is left on Gibbs sweeps."""

import time
from dataclasses import dataclass

from base_models import BayesianMF
from base_models.core import Model
from blend.training.budget import fit_seconds, stacking_seconds
from blend.training.dispatch import Dispatcher
from blend.training.jobs import Job, Result
from blend.training.recipe import Recipe

_LEAST_EFFORT = 0.25  # The share of its sweeps that the last fit should still have time for.
_MOST_SWEEPS = 100_000


@dataclass(frozen=True)
class Deadline:
    at: float
    """On the clock of `time.monotonic`."""
    fills: bool = False
    """Whether time to spare is used, since a more accurate recipe would not have fitted."""

    @property
    def seconds_left(self) -> float:
        return self.at - time.monotonic()

    def run_folds(self, dispatcher: Dispatcher, recipe: Recipe) -> dict[Job, Result]:
        """Take the models in turn, correcting the estimates of their cost by the pace so far."""
        workload, ratings = dispatcher.workload, dispatcher.workload.ratings
        results = dispatcher.run(workload.fold_jobs([recipe.meta_features]), "Features")
        started, done, last_fits = time.monotonic(), 0.0, 0.0
        for model in recipe.models:
            pace = (time.monotonic() - started + 1) / (done + 1)
            folds = len(workload.folds) * fit_seconds(model.abridged(recipe.fold_effort, ratings), ratings)
            last_fit = fit_seconds(model.abridged(_LEAST_EFFORT, ratings), ratings)
            to_come = pace * (folds + last_fit + last_fits) + stacking_seconds(recipe, ratings)
            if done and to_come > self.seconds_left:
                dispatcher.progress.say(f"Leaving out {model.label}, for which there is no time.")
                continue
            results |= dispatcher.run(workload.fold_jobs([model]), model.label)
            done, last_fits = done + folds, last_fits + last_fit
        return results

    def run_last_fits(self, dispatcher: Dispatcher, models: list[Model]) -> dict[Job, Result]:
        """The first `BayesianMF` goes last, and sweeps for as long as is left."""
        chain = next((model for model in models if isinstance(model, BayesianMF)), None)
        results = dispatcher.run([Job(model, None) for model in models if model is not chain], "Final fit")
        if chain:
            ratings = dispatcher.workload.ratings
            least = fit_seconds(chain.abridged(_LEAST_EFFORT, ratings), ratings)
            n_epochs = _MOST_SWEEPS if self.fills else chain.n_epochs
            timed = Job(chain.unfitted(n_epochs=n_epochs, time_limit=max(self.seconds_left, least)), None)
            results[Job(chain, None)] = dispatcher.run([timed], chain.label)[timed]
        if self.seconds_left >= 1 and not (self.fills and chain):
            which = "The next recipe would overrun" if self.fills else "The best recipe allowed has fitted"
            dispatcher.progress.say(f"{which}. {self.seconds_left:.0f} s of the limit are left.")
        return results

"""Searching for better settings on validation rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from base_models.core import BlendError, DivergedError, Doubles, Model, unknown_name
from blend.stackers import Linear, Mean, OutOfFold, Stacker
from blend.stackers.objective import SquaredError, gain_in_standard_errors
from blend.stackers.stacker import cross_validate
from blend.training.dispatch import Dispatcher
from blend.training.gathering import gather
from blend.training.jobs import Job, Result
from blend.training.recipe import Recipe

Space = Mapping[str, Sequence[Any]]
Settings = dict[str, Any]

_DESCENT: Space = {"n_factors": (32, 128), "reg": (0.03, 0.06, 0.12)}
_NEIGHBOURS: Space = {"n_neighbors": (15, 30, 60), "shrinkage": (50.0, 300.0)}
_SPACES: dict[str, Space] = {
    "Baseline": {"user_reg": (2.0, 5.0, 15.0), "item_reg": (2.0, 5.0, 15.0)},
    "BayesianMF": {"n_factors": (8, 16, 32)},
    **dict.fromkeys(["BiasedMF", "ALS", "SVDpp", "NSVD", "TemporalMF"], _DESCENT),
    **dict.fromkeys(["ItemKNN", "UserKNN"], _NEIGHBOURS),
}
_CLEAR_GAIN = 1.5  # Standard errors. The best of several trials is often a little ahead by luck.
_TRIALS_AT_ONCE = 4


class Tuned(NamedTuple):
    """The tuned `recipe`, and `trials`: each one's model, settings, validation RMSE and if it was chosen."""

    recipe: Recipe
    trials: pl.DataFrame


def tune_recipe(
    dispatcher: Dispatcher, recipe: Recipe, space: Mapping[str, Space] | None, searcher: "Searcher"
) -> Tuned:
    """Tune the models one after another, each for the error of a linear blend of them all."""
    spaces = _spaces(recipe.models, space)
    study = _Study(dispatcher, recipe)
    for label, choices in spaces.items():
        study.improve(label, searcher, choices)
    return Tuned(recipe.unfitted(models=list(study.models.values())), pl.DataFrame(study.trials))


def _spaces(models: list[Model], given: Mapping[str, Space] | None) -> Mapping[str, Space]:
    by_label = {model.label: model for model in models}
    spaces = given or {
        label: _SPACES[model.kind] for label, model in by_label.items() if model.kind in _SPACES
    }
    if not spaces:
        raise BlendError("None of these models has a built-in search space. List the values to try.")
    for label, choices in spaces.items():
        if label not in by_label:
            raise unknown_name("model to tune", label, by_label)
        for name, values in choices.items():
            for value in values:
                by_label[label].unfitted(**{name: value})  # Refuses a slip before any training.
    return spaces


Evaluate = Callable[[list[Settings]], list[float]]
Searcher = Callable[[Space, Evaluate], None]


def grid_search(choices: Space, evaluate: Evaluate) -> None:
    evaluate([dict(zip(choices, values, strict=True)) for values in product(*choices.values())])


def optuna_search(n_trials: int, seed: int) -> Searcher:
    try:
        import optuna
    except ImportError:
        raise BlendError("This search needs Optuna. Install 'rating-blend[tune]'.") from None

    def suggest(trial: Any, name: str, values: Sequence[Any]) -> Any:
        if all(type(value) is int for value in values):
            return trial.suggest_int(name, min(values), max(values), log=min(values) > 0)
        if all(type(value) in (int, float) for value in values):
            return trial.suggest_float(name, min(values), max(values), log=min(values) > 0)
        return values[trial.suggest_categorical(name, range(len(values)))]

    def search(choices: Space, evaluate: Evaluate) -> None:
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_TRIALS_AT_ONCE)
        study = optuna.create_study(sampler=sampler)
        for done in range(0, n_trials, _TRIALS_AT_ONCE):
            trials = [study.ask() for _ in range(min(_TRIALS_AT_ONCE, n_trials - done))]
            losses = evaluate(
                [{name: suggest(t, name, values) for name, values in choices.items()} for t in trials]
            )
            for trial, loss in zip(trials, losses, strict=True):
                study.tell(trial, loss)

    return search


class _Study:
    """The best models so far, and the trials that found them."""

    def __init__(self, dispatcher: Dispatcher, recipe: Recipe) -> None:
        self._dispatcher, self._meta_features = dispatcher, recipe.meta_features
        self._judge: Stacker = Linear() if recipe.stacker else Mean()
        self.models = {model.label: model for model in recipe.models}
        self.trials: list[dict[str, Any]] = []
        self._results = self._run([recipe.meta_features, *recipe.models], "Start")

    def improve(self, label: str, searcher: Searcher, choices: Space) -> None:
        start = self.models[label]
        first_losses, judged = self._losses(start, {})
        best = self._record(label, {}, judged.objective.error(first_losses))

        def evaluate(proposals: list[Settings]) -> list[float]:
            nonlocal best
            errors = []
            for settings, model, results in self._try(start, proposals):
                losses = self._losses(model, results)[0] if results else np.array([np.inf])
                trial = self._record(label, settings, judged.objective.error(losses))
                errors.append(trial["rmse"])
                if (
                    trial["rmse"] < best["rmse"]
                    and gain_in_standard_errors(losses, first_losses, judged.groups) > _CLEAR_GAIN
                ):
                    best, self.models[label] = trial, model
                    self._results |= results
            return errors

        searcher(choices, evaluate)
        best["chosen"] = True

    def _try(
        self, start: Model, proposals: list[Settings]
    ) -> Iterator[tuple[Settings, Model, dict[Job, Result]]]:
        """Each proposal with its model and results, which are empty if it diverged."""
        models = [start.unfitted(**settings) for settings in proposals]
        try:
            results = self._run(models, start.label)
        except DivergedError:
            if len(proposals) == 1:
                yield proposals[0], models[0], {}
                return
            for settings in proposals:
                yield from self._try(start, [settings])
            return
        for settings, model in zip(proposals, models, strict=True):
            yield settings, model, {job: result for job, result in results.items() if job.model is model}

    def _run(self, models: list[Model], title: str) -> dict[Job, Result]:
        return self._dispatcher.run(self._dispatcher.workload.fold_jobs(models), title)

    def _losses(self, model: Model, results: dict[Job, Result]) -> tuple[Doubles, OutOfFold]:
        """The blend's losses with `model` in its namesake's place, and their rows."""
        models = list((self.models | {model.label: model}).values())
        workload = self._dispatcher.workload
        oof = gather(workload, self._meta_features, models, self._results | results, {}, SquaredError())
        probe = oof.take(oof.probe)
        rows, predictions, _ = cross_validate([self._judge], probe, workload.seed)
        return (judged := probe.take(rows)).losses(predictions[self._judge.label]), judged

    def _record(self, label: str, settings: Settings, error: float) -> dict[str, Any]:
        text = ", ".join(
            f"{name}={value:.4g}" if type(value) is float else f"{name}={value}"
            for name, value in settings.items()
        )
        self.trials.append({"model": label, "settings": text or "as given", "rmse": error, "chosen": False})
        return self.trials[-1]

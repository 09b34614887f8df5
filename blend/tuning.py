"""Searching for better settings on validation rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from base_models import Model
from base_models.core.arrays import Codes, Doubles
from base_models.core.errors import BlendError, DivergedError, unknown_name
from blend.metrics import gain_in_standard_errors, rmse
from blend.model import Blend
from blend.recipes.recipe import Recipe
from blend.stackers import Linear, Mean, Stacker
from blend.stackers.stacker import predict_unseen
from blend.storage.cache import JobCache
from blend.tables import Columns, Source, read_ratings
from blend.tables.columns import AUTOMATIC
from blend.training.dispatch import Dispatcher
from blend.training.jobs import Job, Result, Workload
from blend.training.views import gather_views
from blend.validation import default_scheme, make_folds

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
_MAX_FOLDS = 3
_CLEAR_GAIN = 1.5  # Standard errors. The best of several trials is often a little ahead by luck.
_TRIALS_AT_ONCE = 4


class Tuned(NamedTuple):
    recipe: Recipe
    trials: pl.DataFrame
    """Each trial's model, settings and validation RMSE, and whether the recipe took it."""


def tune(
    X: Source,
    blend: Blend | None = None,
    *,
    space: Mapping[str, Space] | None = None,
    search: Literal["grid", "optuna"] = "grid",
    n_trials: int = 12,
    columns: Columns = AUTOMATIC,
) -> Tuned:
    """Tune the models of `blend` one after another, each for the error of a linear blend of them all.

    `space` lists values by model name and setting. A grid tries every combination; Optuna makes `n_trials`
    trials a model, anywhere between the lowest and highest numbers. A model changes only for a clear gain.
    """
    blend = blend or Blend()
    searcher = _optuna(n_trials, blend.random_state) if search == "optuna" else _grid
    table = read_ratings(X, columns)
    recipe = blend.plan(table).named_apart()
    scheme = recipe.validation or default_scheme(table.ratings)
    spaces = _spaces(recipe.models, space)
    folds = make_folds(table.ratings, scheme, recipe.n_folds, recipe.held_out_rows, blend.random_state)
    workload = Workload(table.ratings, folds[:_MAX_FOLDS], blend.random_state)
    with blend.working() as runner:
        cache = JobCache(max_bytes=None if blend.cache else 0)
        study = _Study(Dispatcher(workload, runner, cache, blend.progress), recipe)
        for label, choices in spaces.items():
            study.improve(label, searcher, choices)
    return Tuned(
        recipe.unfitted(models=list(study.models.values()), validation=scheme), pl.DataFrame(study.trials)
    )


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


Objective = Callable[[list[Settings]], list[float]]
Searcher = Callable[[Space, Objective], None]


def _grid(choices: Space, objective: Objective) -> None:
    objective([dict(zip(choices, values, strict=True)) for values in product(*choices.values())])


def _optuna(n_trials: int, seed: int) -> Searcher:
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

    def search(choices: Space, objective: Objective) -> None:
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_TRIALS_AT_ONCE)
        study = optuna.create_study(sampler=sampler)
        for done in range(0, n_trials, _TRIALS_AT_ONCE):
            trials = [study.ask() for _ in range(min(_TRIALS_AT_ONCE, n_trials - done))]
            losses = objective(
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
        first_errors, users = self._errors(start, {})
        best = self._record(label, {}, rmse(first_errors))

        def objective(proposals: list[Settings]) -> list[float]:
            nonlocal best
            losses = []
            for settings, model, results in self._try(start, proposals):
                errors = self._errors(model, results)[0] if results else np.full_like(first_errors, np.inf)
                trial = self._record(label, settings, rmse(errors))
                losses.append(trial["rmse"])
                if (
                    trial["rmse"] < best["rmse"]
                    and gain_in_standard_errors(errors, first_errors, users) > _CLEAR_GAIN
                ):
                    best, self.models[label] = trial, model
                    self._results |= results
            return losses

        searcher(choices, objective)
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

    def _errors(self, model: Model, results: dict[Job, Result]) -> tuple[Doubles, Codes]:
        """The blend's errors with `model` in its namesake's place, and their users."""
        models = list((self.models | {model.label: model}).values())
        workload = self._dispatcher.workload
        oof = gather_views(workload, self._meta_features, models, self._results | results, {}, False)["main"]
        rows, predictions = predict_unseen([self._judge], oof, workload.seed)
        return predictions[self._judge.label] - oof.targets[rows], oof.users[rows]

    def _record(self, label: str, settings: Settings, error: float) -> dict[str, Any]:
        text = ", ".join(
            f"{name}={value:.4g}" if type(value) is float else f"{name}={value}"
            for name, value in settings.items()
        )
        self.trials.append({"model": label, "settings": text or "as given", "rmse": error, "chosen": False})
        return self.trials[-1]

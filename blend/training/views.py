"""Gathering the folds' results into an `OutOfFold` for each kind of query."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from base_models import Model, Pairs
from base_models.core.arrays import Doubles
from blend.out_of_fold import OutOfFold, as_matrix
from blend.training.jobs import Job, Result, Workload

Outside = Mapping[str, Callable[[Pairs], Doubles]]
"""For each column of another tool's out-of-fold predictions, a look-up by user and item."""

_MIN_BACKDATED = 200


def gather_views(
    workload: Workload,
    meta_features: Model,
    models: Sequence[Model],
    results: Mapping[Job, Result],
    outside: Outside,
    forward: bool,
) -> dict[str, OutOfFold]:
    """The rows for each of an `Ensemble`'s blenders."""
    parts: dict[str, list[OutOfFold]] = {"main": [], "backdated": [], "undated": []}
    for number, fold in enumerate(workload.folds):
        rows, queries = workload.held_out(number)
        own = {model.label: results[Job(model, number)] for model in models}
        predictions = {label: result["predictions"] for label, result in own.items()}
        predictions |= {name: look_up(queries) for name, look_up in outside.items()}
        covered = {label: result["covered"] for label, result in own.items()}
        covered |= {name: np.ones(len(rows), bool) for name in outside}
        sources = results[Job(meta_features, number)], *own.values()
        features = {name: hint for result in sources for name, hint in result["signals"].items()}
        whole = OutOfFold(
            model_names=list(predictions),
            predictions=as_matrix(predictions, len(rows), np.float64),
            feature_names=list(features),
            features=as_matrix(features, len(rows), np.float32),
            targets=workload.ratings.values[rows].astype(np.float64),
            covered=as_matrix(covered, len(rows), np.bool_),
            users=queries.users,
            items=queries.items,
            times=queries.times,
            folds=np.full(len(rows), number, np.int32),
        )
        n_held, n_dated = len(fold.held), len(fold.held) + len(fold.backdated)
        parts["main"].append(whole.take(slice(n_held)))
        parts["backdated"].append(whole.take(slice(n_held, n_dated)))
        # Undated queries may be from any time, so the random rows must far outweigh the newest ones.
        step = 6 * n_held // len(fold.backdated) + 1 if len(fold.backdated) else 1
        parts["undated"].append(whole.take(slice(n_dated, n_dated + n_held, step)))
        parts["undated"].append(whole.take(slice(n_dated + n_held, None)))
    views = {kind: OutOfFold.concatenate(each) for kind, each in parts.items()}
    if len(views["backdated"]) < _MIN_BACKDATED:
        del views["backdated"]
    return {
        kind: replace(view, forward=forward and kind == "main") for kind, view in views.items() if len(view)
    }

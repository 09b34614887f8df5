"""Gathering the folds' results into one `OutOfFold`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from base_models.core import UNKNOWN, Doubles, Forecast, Model, Pairs, Ratings, parallel_map
from blend.ensemble.inputs import QueryLabels, as_matrix, build_inputs
from blend.stackers import OutOfFold
from blend.stackers.binary import LogLoss, is_binary
from blend.stackers.metrics import OBJECTIVES
from blend.stackers.objective import Objective
from blend.training.jobs import Job, Result, Workload


def gather(
    workload: Workload,
    meta_features: Model,
    models: Sequence[Model],
    results: Mapping[Job, Result],
    outside: Mapping[str, Callable[[Pairs], Doubles]],
    objective: Objective,
) -> OutOfFold:
    """`outside` has a look-up by user and item for each column of another tool's out-of-fold predictions."""
    ratings = workload.ratings

    def rows_of(number: int) -> OutOfFold:
        fold = workload.folds[number]
        rows, queries = fold.queries(ratings)
        described, rated = results[Job(meta_features, number)], ratings.pairs.take(rows)
        inputs = build_inputs(
            QueryLabels(*described["labels"]),
            {model.label: Forecast(**results[Job(model, number)]["forecast"]) for model in models},
            Forecast(**described["forecast"]),
            {name: look_up(rated) for name, look_up in outside.items()},
            described["scale"],
            objective,
        )
        part = OutOfFold(
            **vars(replace(inputs, features=as_matrix(list(inputs.features.T), np.float32, len(rows)))),
            **vars(queries),
            targets=ratings.values[rows].astype(np.float64),
            objective=objective,
            groups=rated.users,
            probe=np.arange(len(rows)) < len(fold.held),
            folds=np.full(len(rows), number, np.int32),
        )
        # A hidden user is no fair newcomer where another tool still knows them, or a real one has attributes.
        unfair = bool(outside) or ratings.user_features is not None
        return part.take(queries.users != UNKNOWN) if unfair else part

    return OutOfFold.concatenate(parallel_map(rows_of, range(len(workload.folds))))


def objective_of(metric: str | None, ratings: Ratings) -> Objective:
    """The objective of a blend of these raw ratings."""
    values = ratings.values[:: len(ratings) // 1_000_000 + 1].astype(np.float64)
    kind = OBJECTIVES[metric or ("logloss" if is_binary(ratings.values) else "rmse")]
    if issubclass(kind, LogLoss):
        # The models fit squared error, so a prediction near or past an end only means "rarely".
        return kind(floor=float(min(values.mean(), 1 - values.mean())) / 25 or 1e-6)
    return kind.of(values, np.full((len(values), 1), np.median(values)))

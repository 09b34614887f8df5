"""Gathering the folds' results into one `OutOfFold`."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from base_models.core import UNKNOWN, Doubles, Forecast, Model, Pairs
from blend.ensemble.inputs import QueryLabels, build_inputs
from blend.stackers import OutOfFold
from blend.stackers.objective import SquaredError
from blend.training.jobs import Job, Result, Workload


def gather(
    workload: Workload,
    meta_features: Model,
    models: Sequence[Model],
    results: Mapping[Job, Result],
    outside: Mapping[str, Callable[[Pairs], Doubles]],
) -> OutOfFold:
    """`outside` has a look-up by user and item for each column of another tool's out-of-fold predictions."""
    ratings, objective, parts = workload.ratings, SquaredError(), []
    for number, fold in enumerate(workload.folds):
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
            **vars(inputs),
            **vars(queries),
            targets=ratings.values[rows].astype(np.float64),
            objective=objective,
            groups=rated.users,
            probe=np.arange(len(rows)) < len(fold.held),
            folds=np.full(len(rows), number, np.int32),
        )
        # A hidden user is no fair newcomer where another tool still knows them, or a real one has attributes.
        unfair = bool(outside) or ratings.user_features is not None
        parts.append(part.take(queries.users != UNKNOWN) if unfair else part)
    return OutOfFold.concatenate(parts)

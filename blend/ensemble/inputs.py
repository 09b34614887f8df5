"""The stacker's inputs, built the same way from a fold's held-out rows and from the queries to serve."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from base_models.core import NO_TIME, Doubles, Forecast, Pairs, Ratings, even_blocks, run_blocks
from blend.ensemble.history import last_times
from blend.ensemble.scale import Scale
from blend.stackers.objective import Objective
from blend.stackers.out_of_fold import Kind, Labels, StackerInputs, Status


class QueryLabels(NamedTuple):
    kinds: Labels
    statuses: Labels


def label_queries(pairs: Pairs, history: Ratings, time_span: tuple[int, int] | None) -> QueryLabels:
    """Each pair's `Kind` and `Status` for models that fitted `history`."""
    kinds = np.full(len(pairs), Kind.UNDATED, np.int8)
    if time_span is not None:
        kinds[:] = np.where(pairs.times > time_span[1], Kind.FUTURE, Kind.LATEST)
        kinds[pairs.times < last_times(history, pairs.users)] = Kind.BACKDATED
        kinds[pairs.times == NO_TIME] = Kind.UNDATED
    new_user, new_item = (
        history.user_counts.take(pairs.users) == 0,
        history.item_counts.take(pairs.items) == 0,
    )
    statuses = Status.UNKNOWN_USER.value * new_user + Status.UNKNOWN_ITEM.value * new_item
    return QueryLabels(kinds, statuses.astype(np.int8))


def build_inputs(
    labels: QueryLabels,
    forecasts: Mapping[str, Forecast],
    meta_features: Forecast | None,
    outside: Mapping[str, Doubles],
    scale: Scale,
    objective: Objective,
) -> StackerInputs:
    """From the models' standardised forecasts and other tools' predictions, each by name.

    Without `meta_features`, the models' signals are left out too.
    """
    n_rows = len(labels.kinds)
    features: list[tuple[str | None, str, Any]] = []
    if meta_features is not None:
        features += [(None, name, values) for name, values in meta_features.signals.items()]
        for model, own in forecasts.items():
            features += [(model, f"{model}/{name}", values) for name, values in own.signals.items()]
    predictions = [*(scale.restore(own.values) for own in forecasts.values()), *outside.values()]
    covered = [*(own.covered for own in forecasts.values()), *[np.ones(n_rows, bool)] * len(outside)]
    return StackerInputs(
        model_names=[*forecasts, *outside],
        predictions=objective.link(as_matrix(predictions, np.float64)),
        covered=as_matrix(covered, np.bool_),
        feature_names=[name for _, name, _ in features],
        feature_owners=[owner for owner, _, _ in features],
        features=np.array([values for _, _, values in features], np.float32).reshape(len(features), n_rows).T,
        **labels._asdict(),
    )


def as_matrix(columns: Sequence[Any], dtype: type[np.generic], n_rows: int = 0) -> NDArray[Any]:
    """Columns side by side in row-major order, filled in blocks that stay in the processor's cache."""
    matrix = np.empty((len(columns[0]) if columns else n_rows, len(columns)), dtype)

    def fill(start: int, stop: int) -> None:
        matrix[start:stop] = np.array([column[start:stop] for column in columns]).T

    run_blocks(fill, even_blocks(len(matrix) if columns else 0, 1000))
    return matrix

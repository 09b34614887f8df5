"""From the name of a metric to its `Objective`."""

from typing import Literal

from base_models.core import unknown_name
from blend.stackers.binary import AUC, LogLoss
from blend.stackers.objective import AbsoluteError, Objective, SquaredError

Metric = Literal["rmse", "mae", "logloss", "auc"]
OBJECTIVES: dict[str, type[Objective]] = {
    each.kind: each for each in (SquaredError, AbsoluteError, LogLoss, AUC)
}


def require_metric(metric: str | None) -> None:
    if metric is not None and metric not in OBJECTIVES:
        raise unknown_name("metric", str(metric), OBJECTIVES)

"""Gradient-boosted trees: fitted by LightGBM, and kept as arrays."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from base_models.core import BlendError, Doubles, Floats, group_folds, thread_count
from blend.stackers.corrector import Corrector, Leftover
from blend.stackers.out_of_fold import OutOfFold
from blend.stackers.runs import Runs
from blend.stackers.trees import complete_trees, sum_trees

Share = Annotated[float, Field(gt=0, le=1)]


def missing_trees() -> str | None:
    """Why trees cannot be fitted on this machine and how to get them, or None if they can."""
    try:
        import lightgbm  # noqa: F401
    except (ImportError, OSError) as error:
        return (
            f"LightGBM does not load ({str(error).splitlines()[0]:.200}). It needs the OpenMP library: run "
            "`brew install libomp` on macOS, or `apt-get install libgomp1` on Debian."
        )
    return None


class GBDT(Corrector, kind="gbdt"):
    """Boosted trees on the ridge's residual (Friedman, "Greedy Function Approximation", 2001).

    Args:
        n_trees: The most trees. Boosting stops earlier when a tenth of the groups, set aside, gains no more.
        learning_rate: The share of each tree that is added.
        max_depth, n_leaves, min_leaf_rows: The limits on one tree.
        feature_share: The share of the inputs that each tree may split on.
    """

    n_trees: PositiveInt = 300
    learning_rate: PositiveFloat = 0.06
    max_depth: Annotated[int, Field(ge=1, le=10)] = 6
    n_leaves: Annotated[int, Field(ge=2)] = 31
    min_leaf_rows: PositiveInt = 100
    feature_share: Share = 0.3

    def usable(self, say: Callable[[str], None]) -> Self:
        if advice := missing_trees():
            raise BlendError(advice)
        return self

    def seconds(self, n_rows: int) -> float:
        return 0.3 + 6e-8 * self.n_trees * n_rows

    def _fit_correction(self, inputs: Floats, blend: Doubles, oof: OutOfFold) -> None:
        import lightgbm

        aside = group_folds(oof.groups, 10, self.random_state) == 0
        fitted, watched = (Leftover(oof, blend, self.spread_, np.flatnonzero(own)) for own in (~aside, aside))

        def gradients(corrections: Doubles, _: object) -> tuple[Doubles, Doubles]:
            (slopes, curvatures), weights = (
                fitted.pulls(corrections),
                1 if fitted.weights is None else fitted.weights,
            )
            return -slopes * weights, curvatures * weights

        settings = tree_settings(self, len(inputs)) | {
            "lambda_l2": 100.0,
            "bin_construct_sample_cnt": 5000,  # Enough for 63 bins, and sorting the sample is slow.
            "metric": "None",
            "feature_pre_filter": False,
        }
        rows = lightgbm.Dataset(inputs[~aside], params=settings)
        booster = lightgbm.train(
            settings | {"objective": gradients},
            rows,
            self.n_trees,
            [rows.create_valid(inputs[aside], params=settings)],
            feval=lambda corrections, _: ("loss", watched.loss(corrections), False),
            callbacks=[lightgbm.early_stopping(round(2 / self.learning_rate) + 1, verbose=False)],
        )
        self.columns_, self.thresholds_, self.leaves_ = complete_trees(booster, self.max_depth)

    def _correction(self, inputs: Runs) -> Doubles:
        return sum_trees(inputs, self.columns_, self.thresholds_, self.leaves_)


def tree_settings(stacker: Any, n_rows: int) -> dict[str, Any]:
    """LightGBM's settings for a stacker with the fields of `GBDT`. The trees never depend on the threads."""
    return {
        "learning_rate": stacker.learning_rate,
        "max_depth": stacker.max_depth,
        "num_leaves": stacker.n_leaves,
        "min_data_in_leaf": stacker.min_leaf_rows,
        "feature_fraction": stacker.feature_share,
        "max_bin": 63,
        "bin_construct_sample_cnt": 20_000,
        "use_missing": False,
        "boost_from_average": False,
        "seed": stacker.random_state,
        "deterministic": True,
        "force_col_wise": True,
        # OpenMP's threads spin while they wait, which only long passes over the rows repay.
        "num_threads": thread_count() if n_rows > 500_000 else 1,
        "verbosity": -1,
    }

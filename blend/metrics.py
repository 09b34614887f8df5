"""Errors of predictions, and how sure a difference between two sets of them is."""

import numpy as np

from base_models.core.arrays import Codes, Doubles


def rmse(errors: Doubles) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def mae(errors: Doubles) -> float:
    return float(np.mean(np.abs(errors)))


def gain_in_standard_errors(errors: Doubles, rival_errors: Doubles, groups: Codes) -> float:
    """How far the mean squared error lies below the rival's, treating each group's rows as one draw."""
    gains = np.square(rival_errors) - np.square(errors)
    spread = float(np.linalg.norm(np.bincount(groups, gains - gains.mean())))
    return float(gains.sum()) / spread if spread else 0.0


def rmse_difference_interval(
    errors: Doubles, rival_errors: Doubles, groups: Codes, level: float = 0.95, n_draws: int = 1000
) -> tuple[float, float]:
    """Bounds on RMSE minus the rival's RMSE, from a paired bootstrap over groups such as users."""
    rng = np.random.default_rng(0)
    group = np.unique(groups, return_inverse=True)[1]
    # Pooling groups at random keeps them whole and independent, and bounds the cost.
    pool = (rng.permutation(group.max() + 1) % 10_000)[group]
    totals = np.column_stack([np.bincount(pool, w) for w in (errors**2, rival_errors**2, None)])
    draws = np.array(
        [
            np.bincount(rng.integers(len(totals), size=len(totals)), minlength=len(totals)) @ totals
            for _ in range(n_draws)
        ]
    )
    differences = np.sqrt(draws[:, 0] / draws[:, 2]) - np.sqrt(draws[:, 1] / draws[:, 2])
    low, high = np.quantile(differences, [(1 - level) / 2, (1 + level) / 2])
    return float(low), float(high)

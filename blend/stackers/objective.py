"""`Objective`: the loss that stackers are fitted to and judged by, with its link and metrics."""

import numpy as np
from scipy.special import stdtrit

from base_models.core import Codes, Component, Doubles


class Objective(Component, kind="_Objective"):
    """Stackers combine predictions on the scale of `link`. Losses and metrics are on the targets' own."""

    def link(self, predictions: Doubles) -> Doubles:
        return predictions

    def inverse_link(self, linked: Doubles) -> Doubles:
        return linked

    def losses(self, predictions: Doubles, targets: Doubles) -> Doubles:
        raise NotImplementedError

    def residuals(self, linked: Doubles, targets: Doubles) -> Doubles:
        """The step from each linked prediction that lowers its loss, which a correction learns."""
        raise NotImplementedError

    def error(self, losses: Doubles) -> float:
        """The figure that people are shown for these rows' losses."""
        raise NotImplementedError

    def metrics(self, predictions: Doubles, targets: Doubles, weights: Doubles | None) -> dict[str, float]:
        """Figures by name. The first is `error`."""
        raise NotImplementedError

    def difference_interval(self, losses: Doubles, rivals: Doubles, groups: Codes) -> tuple[float, float]:
        """95% bounds on the error minus the rival's error, from a paired bootstrap over the groups."""
        rng = np.random.default_rng(0)
        group = np.unique(groups, return_inverse=True)[1]
        # Pooling groups at random keeps them whole and independent, and bounds the cost.
        pool = (rng.permutation(group.max() + 1) % 10_000)[group]
        totals = np.column_stack([np.bincount(pool, weights) for weights in (losses, rivals, None)])
        n = len(totals)
        draws = (np.bincount(rng.integers(n, size=n), minlength=n) @ totals for _ in range(1000))
        differences = [self.error(own / count) - self.error(rival / count) for own, rival, count in draws]
        low, high = np.quantile(differences, [0.025, 0.975])
        return float(low), float(high)


class SquaredError(Objective, kind="rmse"):
    def losses(self, predictions: Doubles, targets: Doubles) -> Doubles:
        return np.square(predictions - targets)

    def residuals(self, linked: Doubles, targets: Doubles) -> Doubles:
        return targets - linked

    def error(self, losses: Doubles) -> float:
        return float(np.sqrt(np.mean(losses)))

    def metrics(self, predictions: Doubles, targets: Doubles, weights: Doubles | None) -> dict[str, float]:
        sizes = np.abs(predictions - targets)
        squared, absolute = (float(np.average(each, weights=weights)) for each in (sizes**2, sizes))
        return {"rmse": squared**0.5, "mae": absolute}


def gain_in_standard_errors(losses: Doubles, rivals: Doubles, groups: Codes) -> float:
    """How far the mean loss lies below the rival's, treating each group's rows as one draw."""
    gains = rivals - losses
    spread = float(np.linalg.norm(np.bincount(groups, gains - gains.mean())))
    return float(gains.sum()) / spread if spread else 0.0


def mean_interval(values: Doubles) -> tuple[float, float]:
    """95% bounds on the mean of independent `values`, such as each user's gain."""
    margin = (
        stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5 if len(values) > 1 else 1
    )
    return float(values.mean() - margin), float(values.mean() + margin)

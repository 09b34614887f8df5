"""`Objective`: the loss that stackers are fitted to and judged by, with its link and metrics."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy
from pydantic import Field

from base_models.core import Codes, Component, Doubles

_MOST_LEVELS = 32
_ROWS_PER_LEVEL = 10
_ROWS_PER_BAND = 200


class Quadratic(NamedTuple):
    """Moving a linked prediction by d changes its row's surrogate loss by about c (d - r)^2 - c r^2."""

    residuals: Doubles
    curvatures: Doubles | None
    """None if they are all 1."""


class Objective(Component, kind="_Objective"):
    """Stackers work on the scale of `link`, and fit a smooth `surrogate`. They are judged by `error`.

    Its `kind` is the name of its metric.
    """

    title: ClassVar[str]
    """The name of `error` in a sentence."""
    is_quadratic: ClassVar[bool] = False
    """Whether `quadratic` is exact, so that one ridge regression is a whole fit."""

    @classmethod
    def of(cls, targets: Doubles, predictions: Doubles) -> Self:
        """The objective for these targets and out-of-fold columns. Raises `BlendError` if it cannot be."""
        return cls()

    def link(self, predictions: Doubles) -> Doubles:
        return predictions

    def inverse_link(self, linked: Doubles) -> Doubles:
        """A model's own predictions again."""
        return linked

    def response(self, linked: Doubles) -> Doubles:
        """A stacker's output on the targets' scale."""
        return linked

    def rounded(self, predictions: Doubles) -> Doubles:
        """The last step of a stacker's predictions. Lists are ordered without it."""
        return predictions

    def losses(self, predictions: Doubles, targets: Doubles, weights: Doubles | None = None) -> Doubles:
        """Each row's loss. `weights` matter only where a row's loss depends on the other rows."""
        raise NotImplementedError

    def error(self, losses: Doubles) -> float:
        """The figure for these rows' losses. Lower is better."""
        return float(np.mean(losses))

    def as_error(self, figure: float) -> float:
        """`error`, from this objective's own entry of `metrics`."""
        return figure

    def error_of(self, predictions: Doubles, targets: Doubles, weights: Doubles | None = None) -> float:
        losses = self.losses(predictions, targets, weights)
        return self.error(losses if weights is None else losses * (weights / weights.mean()))

    def surrogate(self, linked: Doubles, targets: Doubles) -> Doubles:
        return self.losses(linked, targets)

    def quadratic(self, linked: Doubles, targets: Doubles) -> Quadratic:
        raise NotImplementedError

    def metrics(self, predictions: Doubles, targets: Doubles, weights: Doubles | None) -> dict[str, float]:
        """Figures by name. They include this objective's own, and "rmse" and "mae"."""
        return {
            each.kind: each().error_of(predictions, targets, weights)
            for each in (SquaredError, AbsoluteError)
        }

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
    title = "RMSE"
    is_quadratic = True

    def losses(self, predictions: Doubles, targets: Doubles, weights: Doubles | None = None) -> Doubles:
        return np.square(predictions - targets)

    def error(self, losses: Doubles) -> float:
        return float(np.sqrt(np.mean(losses)))

    def quadratic(self, linked: Doubles, targets: Doubles) -> Quadratic:
        return Quadratic(targets - linked, None)


class AbsoluteError(Objective, kind="mae"):
    """Stackers fit sqrt(error^2 + `smoothing`^2), and so aim at the median.

    If the targets take only a few `levels`, the median is one of them, and predictions go to the nearest.
    """

    smoothing: float = 1.0
    levels: list[float] = Field(default_factory=list)

    title = "MAE"

    @classmethod
    def of(cls, targets: Doubles, predictions: Doubles) -> Self:
        levels, some = np.unique(targets), slice(None, None, len(targets) // 20_000 + 1)
        if 1 < len(levels) <= min(_MOST_LEVELS, len(targets) // _ROWS_PER_LEVEL):
            # Through text, so that a rating of 0.1 is not 0.10000000149.
            exact = [
                float(f"{level:.7g}") if level == np.float32(level) and level % 1 else level
                for level in levels.tolist()
            ]
            return cls(smoothing=float(np.median(np.diff(levels))) / 2, levels=exact)
        sizes = np.abs(predictions[some] - targets[some, None])
        best = sizes[:, sizes.mean(axis=0).argmin()]
        return cls(smoothing=float(max(np.median(best), best.mean() / 10)) or 1.0)

    def rounded(self, predictions: Doubles) -> Doubles:
        if not self.levels:
            return predictions
        levels = np.array(self.levels)
        return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, predictions)]

    def losses(self, predictions: Doubles, targets: Doubles, weights: Doubles | None = None) -> Doubles:
        return np.abs(predictions - targets)

    def surrogate(self, linked: Doubles, targets: Doubles) -> Doubles:
        return np.sqrt(np.square(linked - targets) + self.smoothing**2)

    def quadratic(self, linked: Doubles, targets: Doubles) -> Quadratic:
        """A row's own curvature is near 0 unless its error is, so it gets that of rows predicted alike."""
        sizes, n_bands = self.surrogate(linked, targets), min(len(linked) // _ROWS_PER_BAND + 1, 10)
        edges = np.quantile(linked[:: len(linked) // 2000 + 1], np.arange(1, n_bands) / n_bands)
        bands, own = np.searchsorted(edges, linked), np.square(self.smoothing / sizes) / sizes
        curvatures = ((np.bincount(bands, own) + own.mean()) / (np.bincount(bands) + 1))[bands]
        return Quadratic((targets - linked) / (sizes * curvatures), curvatures / 2)


def gain_in_standard_errors(losses: Doubles, rivals: Doubles, groups: Codes) -> float:
    """How far the mean loss lies below the rival's, treating each group's rows as one draw."""
    gains = rivals - losses
    spread = float(np.linalg.norm(np.bincount(groups, gains - gains.mean())))
    return float(gains.sum()) / spread if spread else 0.0


def mean_interval(values: Doubles) -> tuple[float, float]:
    """95% bounds on the mean of independent `values`, such as each user's gain."""
    n, margin = len(values), 1
    if n > 1:
        margin = scipy.special.stdtrit(n - 1, 0.975) * values.std(ddof=1) / n**0.5
    return float(values.mean() - margin), float(values.mean() + margin)

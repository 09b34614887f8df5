"""A chain of one-variable regressions per user and per item."""

from typing import NamedTuple

import numpy as np

from base_models.core.arrays import Codes, Doubles, Floats, Longs, Mask
from base_models.core.compiled import allocating_kernel, kernel
from base_models.core.model import Cost, Model
from base_models.core.ratings import DAY, NO_TIME, Pairs, Ratings
from base_models.core.threads import even_blocks, run_blocks

_ITEM, _USER = 0, 1
_N_MOMENTS = 7
_COUNT, _MEAN_X, _MEAN_Y, _LOW, _HIGH, _SUM_XX, _SUM_XY = range(_N_MOMENTS)
_NEVER = np.iinfo(np.int64).max


class _Effect(NamedTuple):
    side: int
    """Whose slope it is."""
    covariate: str
    of: int


# The main effects come first, each at the position of its side.
_CHAIN = (
    _Effect(_ITEM, "one", _ITEM),
    _Effect(_USER, "one", _USER),
    _Effect(_USER, "age", _USER),
    _Effect(_USER, "age", _ITEM),
    _Effect(_ITEM, "age", _ITEM),
    _Effect(_ITEM, "age", _USER),
    _Effect(_USER, "mean", _ITEM),
    _Effect(_USER, "count", _ITEM),
    _Effect(_ITEM, "mean", _USER),
    _Effect(_ITEM, "count", _USER),
)


class GlobalEffects(Model):
    """Ten regressions, each on the residual of those before.

    From Bell and Koren, "Scalable Collaborative Filtering with Jointly Derived Neighborhood Interpolation
    Weights", 2007.

    After the item's and the user's mean, each user and item gets a slope on the square root of the days since
    the user's and the item's first rating, and on the other side's mean and log count. A slope is
    sum(x * residual) / (sum(x^2) + reg) with x centred. Each effect's reg is the ratio of the noise to the
    variance of its true slopes, estimated from the data, so there is nothing to tune. A query's x is held
    within the range that the slope was fitted on.

    An unseen user or item has no effects, nor has time on an undated pair. Memory is 148 bytes for each
    user and item.

    Args:
        name, random_state: As in `Model`.
    """

    _per_user = ()

    def _fit(self, ratings: Ratings) -> None:
        self.mean_ = float(ratings.values.mean(dtype=np.float64))
        self.first_times_ = [np.empty(0, np.int64)] * 2
        self.moments_ = [np.empty((0, _N_MOMENTS), np.float32)] * len(_CHAIN)
        self.regs_: list[float] = []
        self._absorb(ratings)

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        if len(ratings) != len(before) + np.count_nonzero(fresh):
            self._fit(ratings)  # A replaced rating cannot be taken out of the moments.
        else:
            self._absorb(ratings.subset(fresh))

    def _update_users(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        added = ratings.subset(fresh)
        # A replaced rating cannot be taken out of the moments, so its user's are summed afresh.
        again = ratings.user_counts != before.user_counts + added.user_counts
        self._keep_users(np.arange(ratings.n_users, dtype=np.int32) * ~again, before)
        self._absorb(ratings.subset(fresh | again[ratings.users]), sides=(_USER,))

    def _keep_users(self, users: Codes, before: Ratings) -> None:
        self.first_times_ = [self.first_times_[_ITEM], self.first_times_[_USER][users]]
        steps = zip(_CHAIN, self.moments_, strict=True)
        self.moments_ = [moments[users] if effect.side == _USER else moments for effect, moments in steps]

    def _absorb(self, ratings: Ratings, sides: tuple[int, ...] = (_ITEM, _USER)) -> None:
        """Add rows to the moments of each effect of `sides` in turn."""
        codes, sizes = (ratings.items, ratings.users), (ratings.n_items, ratings.n_users)
        self.first_times_ = [
            np.pad(old, (0, size - len(old)), constant_values=_NEVER)
            for old, size in zip(self.first_times_, sizes, strict=True)
        ]
        for side in sides:
            _lower_first_times(codes[side], ratings.times, self.first_times_[side])
        self.moments_, self.regs_ = list(self.moments_), list(self.regs_)
        residuals, x = ratings.values - np.float32(self.mean_), np.empty(len(ratings), np.float32)
        blocks = even_blocks(len(ratings), 65_536)

        def fill_covariate(start: int, stop: int, effect: _Effect) -> None:
            rows = slice(start, stop)
            own_ratings = ratings.values[rows] if effect.of in sides else None
            x[rows] = self._covariate(effect, ratings.pairs.take(rows), own_ratings)

        def subtract(start: int, stop: int, step: int) -> None:
            residuals[start:stop] -= self._effect(step, codes[_CHAIN[step].side][start:stop], x[start:stop])

        for step, effect in enumerate(_CHAIN):
            run_blocks(fill_covariate, blocks, effect)
            if effect.side in sides:
                moments = np.zeros((sizes[effect.side], _N_MOMENTS))
                moments[: len(self.moments_[step])] = self.moments_[step]
                _add_moments(codes[effect.side], x, residuals, effect.covariate != "one", moments)
                self.moments_[step] = moments.astype(np.float32)
            if step == len(self.regs_):
                self.regs_.append(_estimate_reg(moments, float(residuals.var())))
            run_blocks(subtract, blocks, step)

    def _predict(self, pairs: Pairs) -> Floats:
        values = np.full(len(pairs), self.mean_, np.float32)

        def add_effects(start: int, stop: int) -> None:
            block = pairs.take(slice(start, stop))
            for step, effect in enumerate(_CHAIN):
                codes = (block.items, block.users)[effect.side]
                values[start:stop] += self._effect(step, codes, self._covariate(effect, block))

        run_blocks(add_effects, even_blocks(len(pairs), 65_536))
        return values

    def _effect(self, step: int, codes: Codes, x: Floats) -> Floats:
        return _regress(codes, x, self.moments_[step], self.regs_[step])

    def _covariate(self, effect: _Effect, pairs: Pairs, own_ratings: Floats | None = None) -> Floats:
        """The effect's x for each pair, or NaN where it has none."""
        codes = (pairs.items, pairs.users)[effect.of]
        if effect.covariate == "one":
            return np.ones(len(pairs), np.float32)
        if effect.covariate == "age":
            _, last = self.history_.time_span or (0, 0)
            return _root_days(codes, pairs.times, self.first_times_[effect.of], last)
        counts = self.moments_[effect.of][codes, _COUNT]
        if effect.covariate == "count":
            return np.log(np.where(counts > 0, counts, np.float32("nan")))
        totals = self.moments_[effect.of][codes, _SUM_XY]
        if own_ratings is not None:
            # A mean that held the row's own rating would seem to predict it.
            totals, counts = totals - own_ratings + np.float32(self.mean_), counts - 1
            if effect.of == _USER:
                totals += self._effect(_ITEM, pairs.items, np.ones_like(totals))
        return np.asarray(totals / (counts + self.regs_[effect.of]), np.float32)

    def cost(self, ratings: Ratings) -> Cost:
        return Cost(2e-7 * len(ratings), 12.0 * len(ratings) + 200.0 * (ratings.n_users + ratings.n_items))


def _estimate_reg(moments: Doubles, noise: float) -> float:
    """Noise over the variance of the true slopes, by reweighted moments."""
    xx, xy = moments[moments[:, _SUM_XX] > 1e-6, _SUM_XX:].T
    noise, variance = max(noise, 1e-6), 0.0
    for _ in range(8 if len(xx) else 0):
        # xy^2 / xx has mean `noise + variance * xx`, and a deviation in proportion to that.
        weights = xx / (noise + variance * xx) ** 2
        variance = max(float(weights @ (xy**2 / xx - noise) / (weights @ xx)), 0.0)
    return noise / max(variance, 1e-12)


@kernel
def _lower_first_times(codes: Codes, times: Longs, first_times: Longs) -> None:
    for row, code in enumerate(codes):
        if times[row] != NO_TIME:
            first_times[code] = min(first_times[code], times[row])


@allocating_kernel
def _root_days(codes: Codes, times: Longs, first_times: Longs, last: int) -> Floats:
    roots = np.empty(len(codes), np.float32)
    for row, code in enumerate(codes):
        dated = times[row] != NO_TIME and first_times[code] != _NEVER
        roots[row] = np.sqrt(max(min(times[row], last) - first_times[code], 0) / DAY) if dated else np.nan
    return roots


@kernel
def _add_moments(codes: Codes, x: Floats, y: Floats, centred: bool, moments: Doubles) -> None:
    """Welford's running means and sums of products. Uncentred, the means stay 0."""
    for row, code in enumerate(codes):
        if not np.isnan(x[row]):
            low, high = (
                (moments[code, _LOW], moments[code, _HIGH]) if moments[code, _COUNT] else (np.inf, -np.inf)
            )
            moments[code, _LOW], moments[code, _HIGH] = min(low, x[row]), max(high, x[row])
            moments[code, _COUNT] += 1
            share = centred / moments[code, _COUNT]
            dx, dy = x[row] - moments[code, _MEAN_X], y[row] - moments[code, _MEAN_Y]
            moments[code, _MEAN_X] += share * dx
            moments[code, _MEAN_Y] += share * dy
            moments[code, _SUM_XX] += (1 - share) * dx * dx
            moments[code, _SUM_XY] += (1 - share) * dx * dy


@allocating_kernel
def _regress(codes: Codes, x: Floats, moments: Floats, reg: float) -> Floats:
    effects = np.empty(len(codes), np.float32)
    for row, code in enumerate(codes):
        slope = moments[code, _SUM_XY] / (moments[code, _SUM_XX] + reg)
        seen = min(max(x[row], moments[code, _LOW]), moments[code, _HIGH])
        effects[row] = 0.0 if np.isnan(x[row]) else slope * (seen - moments[code, _MEAN_X])
    return effects

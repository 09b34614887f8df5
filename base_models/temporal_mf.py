"""timeSVD++: factorisation whose biases and user factors change with the date."""

from typing import Any

import numpy as np
from pydantic import PositiveInt

from base_models.arrays import Codes, Floats, Longs, Mask
from base_models.compiled import inlined, kernel
from base_models.factorisation.days import NO_DAY, UserDays, day_of, days_of, nearest_slot
from base_models.factorisation.descent import BIAS_GAIN, BIAS_KEEP, GAIN, KEEP
from base_models.factorisation.grid import Grid
from base_models.factorisation.implicit import ImplicitModel
from base_models.factorisation.lanes import LANES, LOOK_AHEAD, dot, load, prefetch, store, total, zero_rows, zeros
from base_models.factorisation.model import T, grown
from base_models.ratings import DAY, Pairs, Ratings
from base_models.threads import even_blocks, run_blocks

T.update(r_day=1.0, l_day=10.0, r_ds=1.0, l_ds=20.0, r_us=1.0, l_us=10.0, r_ud=2.0, l_ud=3.0, r_bin=0.3, l_bin=50.0, r_f=0.3, l_f=50.0, r_a=1.0, l_a=1.0)

N_FREQUENCIES = 6
# The columns of `user_terms_`. The first two are learned; the others follow from the user's days.
DRIFT, SCALE, CENTRE, MEAN_DEV, MEAN_DAY_BIAS, MEAN_DAY_SCALE = range(6)
# The columns of `day_terms_`.
DAY_BIAS, DAY_SCALE = range(2)
# `item_terms_` has a column for each frequency, then these two, then one for each bin of time.
MEAN_FREQUENCY_BIAS, MEAN_BIN_BIAS, FIRST_BIN = range(N_FREQUENCIES, N_FREQUENCIES + 3)


class TemporalMF(ImplicitModel):
    """timeSVD++ with frequencies (Koren, "Collaborative Filtering with Temporal Dynamics", 2009):

        mean + b_u + a_u dev + b_{u,day} + (b_i + b_{i,bin}) (1 + c_u + c_{u,day}) + b_{i,frequency}
             + q_i . (p_u + d_u dev + z_u)

    dev is the signed distance from the user's mean day to the power 0.4, the frequency is the logarithm of the
    user's count of ratings that day, and z_u is as in `SVDpp`. A date outside the user's own counts as the
    nearest of them. A query with no date gets each term's average over the user's and the item's ratings.
    An unseen user, item or day has zero terms. Memory is twice `n_factors` numbers per user and item and 16 bytes
    for each day of each user; fitting adds 16 bytes a rating.
    """

    n_bins: PositiveInt = 30

    def _fit(self, ratings: Ratings) -> None:
        rng = np.random.default_rng(self.random_state)
        self._start(ratings, rng)
        first, last = (day_of(time) for time in ratings.time_span or (0, 0))
        self.calendar_ = first, last - first + 1
        self.days_ = days = UserDays().fit(ratings)
        grid = Grid(ratings, rng, days.slot_of_each_row())
        self.drift_factors_ = zero_rows(*self.user_factors_.shape)
        self.user_terms_ = np.zeros((ratings.n_users, 6), np.float32)
        self.day_terms_ = np.zeros((len(days), 2), np.float32)
        self.item_terms_ = np.zeros((ratings.n_items, FIRST_BIN + self.n_bins), np.float32)
        devs = self._centre_users(np.ones(ratings.n_users, np.bool_))
        item_counts = np.zeros_like(self.item_terms_)
        grid.sweep(_count_item_terms, days.days_, days.counts_, self.calendar_, item_counts)
        fixed = np.float32(self.mean_), self.calendar_, days.days_, days.counts_, devs, item_counts
        tune = np.array([T[a + b] for b in ("day", "ds", "us", "ud", "bin", "f", "a") for a in ("r_", "l_")], np.float32)
        for epoch in self._implicit_epochs(ratings, rng):
            penalty = self._penalties(ratings)[0].factors * np.float32(self.reg_) / np.maximum(ratings.user_counts, 1).astype(np.float32)
            steps = np.float32(epoch.rate), epoch.user_steps, epoch.item_steps, penalty, ratings.user_counts, tune
            self.curve_[epoch.number] = grid.sweep(_descend, *self._parameters(), *fixed, *steps)
        for mean, columns in (MEAN_FREQUENCY_BIAS, slice(N_FREQUENCIES)), (MEAN_BIN_BIAS, slice(FIRST_BIN, None)):
            counts = item_counts[:, columns]
            self.item_terms_[:, mean] = np.vecdot(self.item_terms_[:, columns], counts) / np.maximum(counts.sum(axis=1), 1)
        self._average_days()

    def _parameters(self) -> tuple[Floats, ...]:
        users, items = self._sides()
        return *users, *items, self.drift_factors_, self.user_terms_, self.day_terms_, self.item_terms_

    def _centre_users(self, chosen: Mask) -> Floats:
        """Make dev average zero for the `chosen` users, so that p_u is their average. Gives dev by slot."""
        days, terms = self.days_, self.user_terms_
        terms[chosen, CENTRE] = days.user_means(days.days_.astype(np.float32))[chosen]
        terms[chosen, MEAN_DEV] = days.user_means(_devs(days.starts_, days.days_, terms, self.calendar_))[chosen]
        return _devs(days.starts_, days.days_, terms, self.calendar_)

    def _average_days(self) -> None:
        for mean, column in (MEAN_DAY_BIAS, DAY_BIAS), (MEAN_DAY_SCALE, DAY_SCALE):
            self.user_terms_[:, mean] = self.days_.user_means(np.ascontiguousarray(self.day_terms_[:, column]))

    def _predict(self, pairs: Pairs) -> Floats:
        predictions, days = np.empty(len(pairs), np.float32), self.days_
        fixed = self.mean_, self.calendar_, days.starts_, days.days_, days.counts_
        columns = pairs.users, pairs.items, pairs.times
        run_blocks(_predict, even_blocks(len(pairs)), *columns, *self._parameters(), *fixed, predictions)
        return predictions


@kernel
def _dev(day: int, centre: float, mean_dev: float, calendar: tuple[int, int]) -> Any:
    """Distances are shares of the whole span, and at most 1, so that steps suit any unit of time."""
    distance = np.float32((day - centre) / calendar[1])
    return np.copysign(min(abs(distance), np.float32(1)) ** np.float32(0.4), distance) - mean_dev


@kernel
def _item_columns(day: int, count: int, calendar: tuple[int, int], n_columns: int) -> tuple[int, int]:
    """Where `item_terms_` holds a day's bin and its frequency. Each frequency is four times the one before."""
    position = min(max((day - calendar[0]) / calendar[1], 0.0), 0.999999)
    frequency = 0
    for level in range(1, N_FREQUENCIES):
        frequency += count >= 1 << 2 * level
    return FIRST_BIN + int(position * (n_columns - FIRST_BIN)), frequency


@kernel
def _devs(starts: Longs, days: Codes, user_terms: Floats, calendar: tuple[int, int]) -> Floats:
    devs = np.zeros(len(days), np.float32)
    for user in range(len(user_terms)):
        for slot in range(starts[user], starts[user + 1]):
            if days[slot] != NO_DAY:
                devs[slot] = _dev(np.int64(days[slot]), user_terms[user, CENTRE], user_terms[user, MEAN_DEV], calendar)
    return devs


@kernel
def _count_item_terms(
    start: int, stop: int, users: Codes, items: Codes, values: Floats, slots: Codes, days: Codes, day_counts: Codes,
    calendar: tuple[int, int], item_counts: Floats,
) -> float:
    for row in range(start, stop):
        slot = slots[row]
        if days[slot] != NO_DAY:
            for column in _item_columns(np.int64(days[slot]), np.int64(day_counts[slot]), calendar, item_counts.shape[1]):
                item_counts[items[row], column] += 1
    return 0.0


@kernel
def _moved(term: Any, pull: Any, count: Any, rate: Any, reg: Any) -> Any:
    """One step on a term that has `count` ratings and pays `reg` times its square in all."""
    gain = rate / np.sqrt(count + np.float32(10))
    return (term + gain * pull) * count / (count + gain * reg)


@kernel
def _descend(
    start: int, stop: int, users: Codes, items: Codes, values: Floats, slots: Codes,
    user_factors: Floats, user_bias: Floats, item_factors: Floats, item_bias: Floats,
    drift_factors: Floats, user_terms: Floats, day_terms: Floats, item_terms: Floats,
    mean: np.float32, calendar: tuple[int, int], days: Codes, day_counts: Codes, devs: Floats, item_counts: Floats,
    rate: np.float32, user_steps: Floats, item_steps: Floats, drift_reg: Floats, user_counts: Longs, t: Floats,
) -> float:
    squares, one = 0.0, np.float32(1)
    for row in range(np.uint64(start), np.uint64(stop)):
        user, item, slot = np.uint32(users[row]), np.uint32(items[row]), np.uint32(slots[row])
        soon = min(row + np.uint64(LOOK_AHEAD), np.uint64(stop - 1))
        dev, products = devs[slot], zeros()
        for k in range(0, user_factors.shape[1], LANES):
            prefetch(item_factors, items[soon], k)
            products += (load(user_factors, user, k) + load(drift_factors, user, k) * dev) * load(item_factors, item, k)
        time_bin, frequency = _item_columns(np.int64(days[slot]), np.int64(day_counts[slot]), calendar, item_terms.shape[1])
        dated = days[slot] != NO_DAY
        appeal, scale = item_bias[item], one + user_terms[user, SCALE]
        error = values[row] - mean - user_bias[user] - user_terms[user, DRIFT] * dev
        if dated:
            appeal += item_terms[item, time_bin]
            scale += day_terms[slot, DAY_SCALE]
            error -= day_terms[slot, DAY_BIAS] + item_terms[item, frequency]
        error -= appeal * scale + total(products)
        squares += error * error

        user_bias[user] = user_steps[user, BIAS_KEEP] * user_bias[user] + user_steps[user, BIAS_GAIN] * error
        item_bias[item] = item_steps[item, BIAS_KEEP] * item_bias[item] + item_steps[item, BIAS_GAIN] * error * scale
        n = np.float32(user_counts[user])
        user_terms[user, SCALE] = _moved(user_terms[user, SCALE], error * appeal, n, rate * t[4], t[5])
        user_terms[user, DRIFT] = _moved(user_terms[user, DRIFT], error * dev, n, rate * t[6], t[7])
        if dated:
            n = np.float32(day_counts[slot])
            day_terms[slot, DAY_BIAS] = _moved(day_terms[slot, DAY_BIAS], error, n, rate * t[0], t[1])
            day_terms[slot, DAY_SCALE] = _moved(day_terms[slot, DAY_SCALE], error * appeal, n, rate * t[2], t[3])
            item_terms[item, time_bin] = _moved(item_terms[item, time_bin], error * scale, item_counts[item, time_bin], rate * t[8], t[9])
            item_terms[item, frequency] = _moved(item_terms[item, frequency], error, item_counts[item, frequency], rate * t[10], t[11])

        user_gain = user_steps[user, GAIN] * error
        item_gain, item_keep = item_steps[item, GAIN] * error, item_steps[item, KEEP]
        drift_keep = one / (one + user_steps[user, GAIN] * t[12] * t[13] * drift_reg[user])
        drift_gain = user_gain * t[12] * dev * drift_keep
        for k in range(0, user_factors.shape[1], LANES):
            p, d, q = load(user_factors, user, k), load(drift_factors, user, k), load(item_factors, item, k)
            store(user_factors, user, k, p + q * user_gain)
            store(drift_factors, user, k, d * drift_keep + q * drift_gain)
            store(item_factors, item, k, q * item_keep + (p + d * dev) * item_gain)
    return squares


@kernel
def _predict(
    start: int, stop: int, users: Codes, items: Codes, times: Longs,
    user_factors: Floats, user_bias: Floats, item_factors: Floats, item_bias: Floats,
    drift_factors: Floats, user_terms: Floats, day_terms: Floats, item_terms: Floats,
    mean: float, calendar: tuple[int, int], starts: Longs, days: Codes, day_counts: Codes, predictions: Floats,
) -> None:
    for row in range(start, stop):
        user, item, day = np.int64(users[row]), items[row], day_of(times[row])
        first, last = starts[user], starts[user + 1] - 1
        dev, count = 0.0, 0
        day_bias, day_scale = user_terms[user, MEAN_DAY_BIAS], user_terms[user, MEAN_DAY_SCALE]
        time_bin, frequency = MEAN_BIN_BIAS, MEAN_FREQUENCY_BIAS
        if day != NO_DAY:
            day_bias = day_scale = np.float32(0)
            if first <= last and days[last] != NO_DAY:
                earliest = days[first + (days[first] == NO_DAY)]
                within = min(max(day, earliest), days[last])
                dev = _dev(within, user_terms[user, CENTRE], user_terms[user, MEAN_DEV], calendar)
                slot = nearest_slot(starts, days, user, day)
                if days[slot] == day:
                    day_bias, day_scale, count = day_terms[slot, DAY_BIAS], day_terms[slot, DAY_SCALE], day_counts[slot]
            time_bin, frequency = _item_columns(day, count + 1, calendar, item_terms.shape[1])
            frequency = frequency if count else MEAN_FREQUENCY_BIAS
        drift = user_terms[user, DRIFT] + dot(drift_factors, user, item_factors, item)
        predictions[row] = (
            mean + user_bias[user] + day_bias + item_terms[item, frequency] + drift * dev
            + (item_bias[item] + item_terms[item, time_bin]) * (1 + user_terms[user, SCALE] + day_scale)
            + dot(user_factors, user, item_factors, item)
        )

"""The kernels of `TemporalMF`: where its terms are kept, how they are learned and how they predict."""

from typing import Any, NamedTuple

import numpy as np

from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import allocating_kernel, kernel, subroutine
from base_models.core.simd import LOOK_AHEAD, SIMD_WIDTH, dot, load, prefetch, store, total, zeros
from base_models.factors.days import NO_DAY, Long, day_of, nearest_slot
from base_models.factors.descent import BIAS_GAIN, BIAS_KEEP, GAIN, KEEP

# The columns of `user_terms`. The first two are learned; the others follow from the user's days.
N_USER_TERMS = 6
DRIFT, SCALE, CENTRE, MEAN_DEV, MEAN_DAY_BIAS, MEAN_DAY_SCALE = range(N_USER_TERMS)
# The columns of `day_terms`.
DAY_BIAS, DAY_SCALE = range(2)
# `item_terms` has a column for each frequency, then two averages, then a column for each bin of time.
N_FREQUENCIES = 6
MEAN_FREQUENCY_BIAS, MEAN_BIN_BIAS, FIRST_BIN = range(N_FREQUENCIES, N_FREQUENCIES + 3)


class StepSettings(NamedTuple):
    """A term's multiple of the learning rate, and the penalty on its square, in ratings' worth."""

    rate: float
    penalty: float


DAY_BIAS_STEP = StepSettings(0.4, 16.0)
_DAY_SCALE_STEP = StepSettings(0.8, 25.0)
SCALE_STEP = StepSettings(1.5, 5.0)
_DRIFT_STEP = StepSettings(0.5, 3.5)
_BIN_STEP = StepSettings(0.15, 250.0)
_FREQUENCY_STEP = StepSettings(0.08, 150.0)


class Terms(NamedTuple):
    """Everything that a prediction reads. Days are given by slot, as in `UserDays`."""

    user_factors: Floats
    user_bias: Floats
    item_factors: Floats
    item_bias: Floats
    drift_factors: Floats
    user_terms: Floats
    day_terms: Floats
    item_terms: Floats
    mean: np.float32
    calendar: tuple[int, int]
    """The first day of training, and its length in days."""
    starts: Longs
    days: Codes
    day_counts: Codes


@subroutine
def _dev(day: Long, centre: float, mean_dev: float, calendar: tuple[int, int]) -> Any:
    """Distances are shares of the whole span, and at most 1, so that one size of step suits any span."""
    distance = np.float32((day - centre) / calendar[1])
    return np.copysign(min(abs(distance), np.float32(1)) ** np.float32(0.4), distance) - mean_dev


@subroutine
def _item_columns(day: Long, count: Long, calendar: tuple[int, int], n_columns: int) -> tuple[int, int]:
    """Where `item_terms` holds a day's bin and its frequency. Each frequency is four times the last."""
    position = min(max((day - calendar[0]) / calendar[1], 0.0), 0.999999)
    frequency = 0
    for level in range(1, N_FREQUENCIES):
        if count >= 1 << 2 * level:
            frequency = level
    return FIRST_BIN + int(position * (n_columns - FIRST_BIN)), frequency


@allocating_kernel
def slot_devs(terms: Terms) -> Floats:
    """dev on each day of each user, and 0 for undated rows."""
    user_terms, starts, days = terms.user_terms, terms.starts, terms.days
    devs = np.zeros(len(days), np.float32)
    for user in range(len(user_terms)):
        centre, mean_dev = user_terms[user, CENTRE], user_terms[user, MEAN_DEV]
        for slot in range(starts[user], starts[user + 1]):
            if days[slot] != NO_DAY:
                devs[slot] = _dev(np.int64(days[slot]), centre, mean_dev, terms.calendar)
    return devs


@allocating_kernel
def count_item_terms(items: Codes, terms: Terms) -> Floats:
    """How many ratings each entry of `item_terms` has, given the items of the ratings in order."""
    counts, days, day_counts = np.zeros_like(terms.item_terms), terms.days, terms.day_counts
    first_row = np.int64(0)
    for slot in range(len(days)):
        day, count = np.int64(days[slot]), np.int64(day_counts[slot])
        if day != NO_DAY:
            time_bin, frequency = _item_columns(day, count, terms.calendar, counts.shape[1])
            for row in range(first_row, first_row + count):
                counts[items[row], time_bin] += 1
                counts[items[row], frequency] += 1
        first_row += count
    return counts


@subroutine
def _moved(term: Any, pull: Any, count: Any, rate: Any, settings: StepSettings) -> Any:
    """A step of rate / sqrt(count + 10) on a term whose `count` ratings share its penalty."""
    n, gain = np.float32(count), rate * np.float32(settings.rate)
    root = np.sqrt(n + np.float32(10))
    return (term * root + gain * pull) * (n / (n * root + gain * np.float32(settings.penalty)))


@kernel
def descend(
    start: int,
    stop: int,
    users: Codes,
    items: Codes,
    values: Floats,
    slots: Codes,
    terms: Terms,
    devs: Floats,
    user_counts: Longs,
    item_counts: Floats,
    rate: np.float32,
    user_steps: Floats,
    item_steps: Floats,
    max_error: np.float32,
    drift_keeps: Floats,
) -> float:
    """Step on each rating in turn; an undated one has no day, bin or frequency. Sums squared errors."""
    user_factors, user_bias, item_factors, item_bias, drift_factors = terms[:5]
    user_terms, day_terms, item_terms, mean, calendar, _, days, day_counts = terms[5:]
    squares = 0.0
    for row in range(np.uint64(start), np.uint64(stop)):
        user, item, slot = np.uint32(users[row]), np.uint32(items[row]), np.uint32(slots[row])
        soon = min(row + np.uint64(LOOK_AHEAD), np.uint64(stop - 1))
        next_user, next_item = users[soon], items[soon]
        prefetch(day_terms, slots[soon], 0)
        prefetch(user_terms, next_user, 0)
        day, n_that_day, dev = np.int64(days[slot]), np.int64(day_counts[slot]), devs[slot]
        time_bin, frequency = _item_columns(day, n_that_day, calendar, item_terms.shape[1])
        products = zeros()
        for k in range(0, user_factors.shape[1], SIMD_WIDTH):
            prefetch(user_factors, next_user, k)
            prefetch(drift_factors, next_user, k)
            prefetch(item_factors, next_item, k)
            drifted = load(user_factors, user, k) + load(drift_factors, user, k) * dev
            products += drifted * load(item_factors, item, k)
        appeal, scale = item_bias[item], np.float32(1) + user_terms[user, SCALE]
        error = values[row] - mean - user_bias[user] - user_terms[user, DRIFT] * dev
        if day != NO_DAY:
            appeal += item_terms[item, time_bin]
            scale += day_terms[slot, DAY_SCALE]
            error -= day_terms[slot, DAY_BIAS] + item_terms[item, frequency]
        error -= appeal * scale + total(products)
        squares += error * error
        error = min(max(error, -max_error), max_error)

        by_appeal, by_scale, n = error * appeal, error * scale, user_counts[user]
        user_bias[user] = user_steps[user, BIAS_KEEP] * user_bias[user] + user_steps[user, BIAS_GAIN] * error
        item_bias[item] = (
            item_steps[item, BIAS_KEEP] * item_bias[item] + item_steps[item, BIAS_GAIN] * by_scale
        )
        user_terms[user, SCALE] = _moved(user_terms[user, SCALE], by_appeal, n, rate, SCALE_STEP)
        user_terms[user, DRIFT] = _moved(user_terms[user, DRIFT], error * dev, n, rate, _DRIFT_STEP)
        if day != NO_DAY:
            n = n_that_day
            day_terms[slot, DAY_BIAS] = _moved(day_terms[slot, DAY_BIAS], error, n, rate, DAY_BIAS_STEP)
            day_terms[slot, DAY_SCALE] = _moved(
                day_terms[slot, DAY_SCALE], by_appeal, n, rate, _DAY_SCALE_STEP
            )
            at_bin, at_level = (item, time_bin), (item, frequency)
            item_terms[at_bin] = _moved(item_terms[at_bin], by_scale, item_counts[at_bin], rate, _BIN_STEP)
            item_terms[at_level] = _moved(
                item_terms[at_level], error, item_counts[at_level], rate, _FREQUENCY_STEP
            )

        user_gain, drift_keep = user_steps[user, GAIN] * error, drift_keeps[user]
        item_gain, item_keep = item_steps[item, GAIN] * error, item_steps[item, KEEP]
        for k in range(0, user_factors.shape[1], SIMD_WIDTH):
            p, d, q = load(user_factors, user, k), load(drift_factors, user, k), load(item_factors, item, k)
            store(user_factors, user, k, p + q * user_gain)
            store(drift_factors, user, k, d * drift_keep + q * (user_gain * dev * drift_keep))
            store(item_factors, item, k, q * item_keep + (p + d * dev) * item_gain)
    return squares


@kernel
def predict(
    start: int, stop: int, users: Codes, items: Codes, times: Longs, terms: Terms, predictions: Floats
) -> None:
    user_factors, user_bias, item_factors, item_bias, drift_factors = terms[:5]
    user_terms, day_terms, item_terms, mean, calendar, starts, days, day_counts = terms[5:]
    for row in range(start, stop):
        user, item, day = np.int64(users[row]), items[row], day_of(times[row])
        first, last = starts[user], starts[user + 1] - 1
        dev, count = 0.0, 0
        day_bias, day_scale = user_terms[user, MEAN_DAY_BIAS], user_terms[user, MEAN_DAY_SCALE]
        time_bin, frequency = MEAN_BIN_BIAS, MEAN_FREQUENCY_BIAS
        if day != NO_DAY:
            day_bias = day_scale = np.float32(0)
            if first <= last and days[last] != NO_DAY:
                within = min(max(day, days[first + (days[first] == NO_DAY)]), days[last])
                dev = _dev(within, user_terms[user, CENTRE], user_terms[user, MEAN_DEV], calendar)
                slot = nearest_slot(starts, days, user, day)
                if days[slot] == day:
                    day_bias, day_scale = day_terms[slot, DAY_BIAS], day_terms[slot, DAY_SCALE]
                    count = day_counts[slot]
            time_bin, level = _item_columns(day, count + 1, calendar, item_terms.shape[1])
            if count:  # How much the user rates on a day not yet seen is unknown.
                frequency = level
        appeal, scale = item_bias[item] + item_terms[item, time_bin], 1 + user_terms[user, SCALE] + day_scale
        biases = user_bias[user] + day_bias + appeal * scale + item_terms[item, frequency]
        drift = user_terms[user, DRIFT] + dot(drift_factors, user, item_factors, item)
        predictions[row] = mean + biases + drift * dev + dot(user_factors, user, item_factors, item)

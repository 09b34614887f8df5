"""timeSVD++: factorisation whose biases and user factors change with the date."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveInt

from base_models.core.arrays import Codes, Floats
from base_models.core.grouping import ranges
from base_models.core.model import Cost
from base_models.core.ratings import Pairs, Ratings
from base_models.core.simd import zero_rows
from base_models.core.threads import even_blocks, run_blocks
from base_models.factors import time_terms as kernels
from base_models.factors.days import NO_DAY, UserDays, day_of, days_of
from base_models.factors.descent import GAIN
from base_models.factors.grid import Grid
from base_models.factors.implicit import ImplicitModel
from base_models.factors.model import grown
from base_models.factors.time_terms import (
    CENTRE,
    DAY_BIAS,
    DAY_BIAS_STEP,
    DAY_SCALE,
    FIRST_BIN,
    MEAN_BIN_BIAS,
    MEAN_DAY_BIAS,
    MEAN_DAY_SCALE,
    MEAN_DEV,
    MEAN_FREQUENCY_BIAS,
    N_FREQUENCIES,
    N_USER_TERMS,
    SCALE,
    SCALE_STEP,
    Terms,
)


class TemporalMF(ImplicitModel):
    """timeSVD++ with frequencies (Koren, "Collaborative Filtering with Temporal Dynamics", 2009):

        mean + b_u + a_u dev + b_{u,day} + (b_i + b_{i,bin}) (1 + c_u + c_{u,day}) + b_{i,frequency}
             + q_i . (p_u + d_u dev + z_u)

    dev is the signed distance from the user's mean day to the power 0.4, and stops at the user's first and
    last day. The frequency is the log of the user's count of ratings that day, and z_u is as in `SVDpp`.
    A query with no date gets each term's average over the user's and the item's ratings. An unseen user, item
    or day has zero terms. Memory is twice `n_factors` numbers per user and item, and 16 bytes for each day of
    each user; fitting adds 16 bytes a rating.

    Args:
        n_bins: The number of equal parts of the time span, in each of which an item has a bias of its own.
        implicit_reg: As in `SVDpp`.
        n_factors, n_epochs, learning_rate, reg: As in `BiasedMF`.
        name, random_state: As in `Model`.
    """

    n_bins: PositiveInt = 30

    _per_user = *ImplicitModel._per_user, "drift_factors_", "user_terms_"

    def _fit(self, ratings: Ratings) -> None:
        rng = np.random.default_rng(self.random_state)
        self._start(ratings, rng)
        first, last = (day_of(time) for time in ratings.time_span or (0, 0))
        self.calendar_ = first, last - first + 1
        self.days_ = UserDays().fit(ratings)
        grid = Grid(ratings, rng, self.days_.slot_of_each_row())
        self.drift_factors_ = zero_rows(*self.user_factors_.shape)
        self.user_terms_ = np.zeros((ratings.n_users, N_USER_TERMS), np.float32)
        self.day_terms_ = np.zeros((len(self.days_), 2), np.float32)
        self.item_terms_ = np.zeros((ratings.n_items, FIRST_BIN + self.n_bins), np.float32)
        self._centre_users()

        terms = self._terms()
        item_counts = kernels.count_item_terms(ratings.items, terms)
        fixed = terms, kernels.slot_devs(terms), ratings.user_counts, item_counts
        drift_decay = self._penalties(ratings)[0].factors / np.maximum(
            ratings.user_counts, 1, dtype=np.float32
        )
        for epoch in self._implicit_epochs(ratings, rng):
            drift_keeps = 1 / (1 + epoch.user_steps[:, GAIN] * drift_decay * np.float32(self.reg_))
            steps = np.float32(epoch.rate), epoch.user_steps, epoch.item_steps, epoch.max_error, drift_keeps
            self.curve_[epoch.number] = grid.sweep(kernels.descend, *fixed, *steps)
        self._average_days()
        self._average_item_terms(item_counts)

    def _terms(self) -> Terms:
        (users, items), days = self._sides(), self.days_
        learned = self.drift_factors_, self.user_terms_, self.day_terms_, self.item_terms_
        mean = np.float32(self.mean_)
        return Terms(*users, *items, *learned, mean, self.calendar_, days.starts_, days.days_, days.counts_)

    def _centre_users(self) -> None:
        """Make dev average zero for each user who has no centre yet, so that p_u is the user's average."""
        days, terms = self.days_, self.user_terms_
        new = terms[:, CENTRE] == 0
        terms[new, CENTRE] = days.user_means(days.days_.astype(np.float32))[new]
        terms[new, MEAN_DEV] += days.user_means(kernels.slot_devs(self._terms()))[new]

    def _average_days(self) -> None:
        for mean, column in (MEAN_DAY_BIAS, DAY_BIAS), (MEAN_DAY_SCALE, DAY_SCALE):
            self.user_terms_[:, mean] = self.days_.user_means(self.day_terms_[:, column].copy())

    def _average_item_terms(self, item_counts: Floats) -> None:
        for mean, columns in (MEAN_FREQUENCY_BIAS, np.s_[:N_FREQUENCIES]), (MEAN_BIN_BIAS, np.s_[FIRST_BIN:]):
            terms, counts = self.item_terms_[:, columns], item_counts[:, columns]
            self.item_terms_[:, mean] = np.vecdot(terms, counts) / np.maximum(counts.sum(axis=1), 1)

    def _predict(self, pairs: Pairs) -> Floats:
        predictions = np.empty(len(pairs), np.float32)
        columns = pairs.users, pairs.items, pairs.times
        run_blocks(kernels.predict, even_blocks(len(pairs)), *columns, self._terms(), predictions)
        return predictions

    def factors(self) -> tuple[Floats, Floats]:
        users, items = super().factors()
        users[:, -2] += self.user_terms_[:, MEAN_DAY_BIAS]
        users[:, -1] += self.user_terms_[:, SCALE] + self.user_terms_[:, MEAN_DAY_SCALE]
        items[:, -1] += self.item_terms_[:, MEAN_BIN_BIAS]
        return (
            np.column_stack([users, np.ones_like(self.user_bias_)]),
            np.column_stack([items, self.item_terms_[:, MEAN_FREQUENCY_BIAS]]),
        )

    def _keep_users(self, users: Codes, before: Ratings) -> None:
        starts = self.days_.starts_
        self.day_terms_ = self.day_terms_[ranges(starts[users], starts[users + 1] - starts[users])]
        self.days_ = UserDays().fit(self.history_)

    def _grow_items(self, ratings: Ratings, before: Ratings) -> None:
        super()._grow_items(ratings, before)
        self.item_terms_ = grown(self.item_terms_, ratings.n_items)

    def _grow_users(self, ratings: Ratings, before: Ratings) -> None:
        super()._grow_users(ratings, before)
        old_days, old_terms = self.days_, self.day_terms_
        self.days_ = UserDays().fit(ratings)
        self.day_terms_ = np.zeros((len(self.days_), 2), np.float32)
        slots = self.days_.find(old_days.user_of_each_slot(), old_days.days_)
        remains = self.days_.days_[slots] == old_days.days_  # Rating an item again can empty a day.
        self.day_terms_[slots[remains]] = old_terms[remains]
        self._centre_users()

    def _fold_in(self, ratings: Ratings, added: Ratings, order: tuple[int, ...]) -> None:
        """Each user's scale takes a ridge step first, and each day's bias takes one on what is left."""
        self._fold_in_scales(ratings, added)
        super()._fold_in(ratings, added, order)
        days = self.days_
        slots = days.find(added.users, days_of(added.times))
        errors = np.bincount(slots, added.values - self._predict(added.pairs), len(days))
        self.day_terms_[:, DAY_BIAS] += (
            (days.days_ != NO_DAY) * errors / (days.counts_ + DAY_BIAS_STEP.penalty)
        )
        self._average_days()

    def _fold_in_scales(self, ratings: Ratings, added: Ratings) -> None:
        def by_user(values: ArrayLike) -> NDArray[Any]:
            return np.bincount(added.users, values, added.n_users)

        appeal = self.item_bias_[added.items]
        # Centred, so that the scale leaves the user's mean error to the bias.
        slope = appeal - (by_user(appeal) / np.maximum(added.user_counts, 1))[added.users]
        older = (ratings.user_counts - added.user_counts) * self.item_bias_.var()
        errors = added.values - self._predict(added.pairs)
        self.user_terms_[:, SCALE] += by_user(slope * errors) / (
            by_user(slope**2) + older + SCALE_STEP.penalty
        )

    def cost(self, ratings: Ratings) -> Cost:
        return Cost(
            seconds=(3.5e-8 + 5e-10 * self.n_factors) * (self.n_epochs + 1) * len(ratings),
            memory=22.0 * len(ratings) + 3 * self._factor_bytes(ratings.n_users + ratings.n_items),
        )

"""The model: its settings, its levels, and the course of a fit and of an update."""

from typing import Annotated

import numpy as np
import scipy
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from base_models.baselines.baseline import Baseline
from base_models.core.arrays import Codes, Doubles, Floats, Longs, Mask
from base_models.core.grouping import offsets
from base_models.core.model import Cost, Forecast, Model
from base_models.core.ratings import Pairs, Ratings
from base_models.core.simd import padded, zero_rows
from base_models.core.threads import even_blocks, run_blocks
from base_models.rbm.machine import (
    N_WORK_ROWS,
    Cases,
    Machine,
    Steps,
    infer_hidden,
    learn,
    level_probabilities,
)
from base_models.rbm.sessions import find_sessions, number_sessions

_BASELINE_NOISE = 0.7
"""About the variance that a baseline leaves. It converts the baseline's biases to starting logits."""

_USER_REG = 4.0

_MIN_FRESH_SHARE = 0.2
"""An update leaves an item as it is unless more than this share of its ratings is fresh."""


class RBM(Model):
    """The expected rating under softmax over levels k of b_ik + b_uk + b_sk + h_u . W_ik.

    h_u = sigmoid(c + scale * sum over the user's ratings of (W_j,level + D_j)) - 1/2, learned by one-step
    contrastive divergence (Salakhutdinov, Mnih and Hinton, "Restricted Boltzmann Machines for Collaborative
    Filtering", 2007). b_s belongs to the session, a run of the user's ratings at most `pause` seconds apart,
    and is 0 for a query that joins none. Ratings with more than `n_levels` values are binned by quantile.

    An unseen user has the units of an empty history, and an unseen item the biases alone. Memory is
    4 * n_factors bytes for each user and each level of each item, and two bytes for each level of a session.
    A fit runs on one thread, since every user's step builds on the last.

    Args:
        n_factors: Hidden units, rounded up to a multiple of 16.
        n_epochs: Passes over the users.
        learning_rate: The step size of the weights.
        user_learning_rate: The step size of the users' biases.
        sitting_learning_rate: The step size of the sessions' biases. 0 turns them off.
        reg: The precision of the weights' prior, so it matters most to rarely rated items.
        n_levels: The most rating levels.
        pause: The longest gap, in seconds, within a session.
        name, random_state: As in `Model`.
    """

    n_factors: PositiveInt = 64
    n_epochs: PositiveInt = 12
    learning_rate: PositiveFloat = 0.02
    user_learning_rate: NonNegativeFloat = 0.003
    sitting_learning_rate: NonNegativeFloat = 0.015
    reg: NonNegativeFloat = 20.0
    n_levels: Annotated[int, Field(ge=2, le=255)] = 6
    pause: Annotated[int, Field(ge=0, lt=2**31)] = 60

    _per_user = "hidden_", "user_bias_"

    def _fit(self, ratings: Ratings) -> None:
        rng = np.random.default_rng(self.random_state)
        self._find_levels(ratings.values)
        sessions, self.first_rows_ = number_sessions(ratings, self.pause)
        cases = Cases(ratings.by_user.starts, ratings.items, self._levels(ratings.values), sessions)
        machine = self._blank_machine(ratings)
        rng.standard_normal(dtype=np.float32, out=machine.weights)
        machine.weights.reshape(ratings.n_items, -1)[:] *= (
            np.float32(0.01) * (ratings.item_counts > 0)[:, None]
        )
        self._train(machine, cases, np.ones(ratings.n_items), rng, clamped=False)
        _infer(machine, cases, np.arange(ratings.n_users))
        self._keep(machine)

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        blank, items = self._blank_machine(ratings), np.flatnonzero(before.item_counts)
        blank.weights[: len(self.weights_)], blank.item_bias[items] = self.weights_, self.item_bias_[items]
        self.weights_: Floats = blank.weights
        self.item_bias_: Floats = blank.item_bias
        shares = np.bincount(ratings.items[fresh], minlength=ratings.n_items) / ratings.item_counts.clip(1)
        self._fold_in(ratings, fresh, before, shares * (shares > _MIN_FRESH_SHARE))

    def _update_users(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self._fold_in(ratings, fresh, before, np.zeros(ratings.n_items))

    def _fold_in(self, ratings: Ratings, fresh: Mask, before: Ratings, item_shares: Doubles) -> None:
        """Infer the units of the users concerned, then fit the fresh ratings with those units held."""
        sessions, first_rows = number_sessions(ratings, self.pause)
        continued = find_sessions(ratings.pairs.take(first_rows), before, self.first_rows_, self.pause)
        known, added = np.flatnonzero(before.user_counts), ratings.subset(fresh)
        machine = Machine(
            weights=self.weights_,
            hidden_bias=self.hidden_bias_.copy(),
            item_bias=self.item_bias_,
            user_bias=self._starting_user_bias(added),
            session_bias=self.sitting_bias_[np.r_[0, continued]].astype(np.float32),
            hidden=np.repeat(self.hidden_[:1], ratings.n_users, axis=0),
        )
        machine.hidden[known], machine.user_bias[known] = self.hidden_[known], self.user_bias_[known]
        self.first_rows_, levels = first_rows, self._levels(ratings.values)
        everything = Cases(ratings.by_user.starts, ratings.items, levels, sessions)
        _infer(machine, everything, np.flatnonzero(added.user_counts))
        cases = Cases(offsets(added.user_counts), added.items, levels[fresh], sessions[fresh])
        self._train(machine, cases, item_shares, np.random.default_rng(self.random_state), clamped=True)
        self._keep(machine)

    def _starting_user_bias(self, ratings: Ratings) -> Floats:
        """From each user's shrunk mean residual on what the items' biases alone expect."""
        chances = scipy.special.softmax(self.item_bias_[ratings.items], axis=1)
        residuals = ratings.values - (chances * self.level_values_).sum(axis=1)
        means = np.bincount(ratings.users, residuals, ratings.n_users) / (ratings.user_counts + _USER_REG)
        return np.outer(means, self.level_values_ / _BASELINE_NOISE).astype(np.float32)

    def _keep_users(self, users: Codes, before: Ratings) -> None:
        self.first_rows_, old_first_rows = number_sessions(self.history_, self.pause)[1], self.first_rows_
        sessions = np.searchsorted(old_first_rows, before.rows_of(users)[self.first_rows_].astype(np.int32))
        self.sitting_bias_: NDArray[np.float16] = self.sitting_bias_[np.r_[0, sessions + 1]]

    def _predict(self, pairs: Pairs) -> Forecast:
        values, spread = np.empty((2, len(pairs)), np.float32)

        def expect(start: int, stop: int) -> None:
            block = pairs.take(slice(start, stop))
            chances = self.item_bias_.take(block.items, axis=0) + self.user_bias_.take(block.users, axis=0)
            sessions = find_sessions(block, self.history_, self.first_rows_, self.pause)
            chances += self.sitting_bias_.take(sessions, axis=0)
            level_probabilities(block.users, block.items, self.hidden_, self.weights_, chances)
            means = values[start:stop] = (chances * self.level_values_).sum(axis=1)
            spread[start:stop] = np.sqrt((chances * (self.level_values_ - means[:, None]) ** 2).sum(axis=1))

        run_blocks(expect, even_blocks(len(pairs)))
        return Forecast(values, signals={"spread": spread})

    def cost(self, ratings: Ratings) -> Cost:
        width = padded(self.n_factors)
        seconds = (1e-7 + 2e-9 * width) * self.n_epochs * len(ratings)
        rows = ratings.n_users + (self.n_levels + 1) * ratings.n_items
        return Cost(seconds, 4.0 * width * rows + 20.0 * len(ratings))

    def _find_levels(self, values: Floats) -> None:
        sample = values[:: len(values) // 200_000 + 1]
        tops = np.unique(sample)
        if len(tops) > self.n_levels:
            tops = np.unique(np.quantile(sample, np.linspace(0, 1, self.n_levels + 1)[1:], method="lower"))
        self.edges_ = tops[:-1]
        counts = np.bincount(self._levels(sample))
        self.level_values_ = (np.bincount(self._levels(sample), sample) / counts).astype(np.float32)
        self.level_shares_ = (counts / len(sample)).astype(np.float32)

    def _levels(self, values: Floats) -> NDArray[np.uint8]:
        levels = np.zeros(len(values), np.uint8)
        for edge in self.edges_:
            levels += values > edge
        return levels

    def _blank_machine(self, ratings: Ratings) -> Machine:
        """A machine with no weights, whose biases predict about what a baseline does."""
        baseline, values = Baseline().fit(ratings), self.level_values_
        slopes = values / np.float32(_BASELINE_NOISE)
        common = np.log(self.level_shares_) + values * (values - slopes) / 2
        return Machine(
            weights=zero_rows(ratings.n_items * (len(values) + 1), self.n_factors),
            hidden_bias=zero_rows(1, self.n_factors),
            item_bias=(np.outer(baseline.item_bias_, slopes) + common).astype(np.float32),
            user_bias=np.outer(baseline.user_bias_, slopes),
            session_bias=np.zeros((len(self.first_rows_) + 1, len(values)), np.float32),
            hidden=zero_rows(ratings.n_users, self.n_factors),
        )

    def _train(
        self, machine: Machine, cases: Cases, item_shares: Doubles, rng: np.random.Generator, clamped: bool
    ) -> None:
        values, counts = self.level_values_, np.diff(cases.starts)
        smoothing = np.exp(-((values[:, None] - values) ** 2) / 3) / 2 + np.outer(values, values) / 4
        steps = Steps(
            item_rates=(self.learning_rate * item_shares).astype(np.float32),
            item_decays=(self.reg / (self.history_.item_counts + 1)).astype(np.float32),
            user_rate=self.user_learning_rate,
            session_rate=self.sitting_learning_rate,
            smoothing=smoothing.astype(np.float32),
        )
        work, chances = (
            zero_rows(N_WORK_ROWS, self.n_factors),
            np.empty((counts.max(), len(values)), np.float32),
        )
        users = np.flatnonzero(counts)
        for epoch in range(self.n_epochs):
            rate_scale = 2 * (1 - epoch / self.n_epochs)
            learn(rng.permutation(users), cases, machine, steps, rate_scale, clamped, rng, work, chances)

    def _keep(self, machine: Machine) -> None:
        """Store the machine, moving each user's mean session into the user's own bias for undated queries."""
        self.weights_, self.hidden_bias_, self.item_bias_, self.user_bias_, session_bias, self.hidden_ = (
            machine
        )
        users = self.history_.users[self.first_rows_]
        shares = np.diff(self.first_rows_, append=len(self.history_)) / self.history_.user_counts[users]
        for own, sessions in zip(self.user_bias_.T, session_bias[1:].T, strict=True):
            means = np.bincount(users, shares * sessions, len(own))
            own += means
            sessions -= means[users]
        self.sitting_bias_ = session_bias.astype(np.float16)


def _infer(machine: Machine, cases: Cases, users: Longs) -> None:
    def infer_block(start: int, stop: int) -> None:
        infer_hidden(users[start:stop], cases, machine, zero_rows(N_WORK_ROWS, machine.hidden.shape[1]))

    run_blocks(infer_block, even_blocks(len(users), 512))

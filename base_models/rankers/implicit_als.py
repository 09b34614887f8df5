"""Matrix factorisation of events, by alternating least squares."""

from typing import ClassVar

import numpy as np
import scipy
from pydantic import PositiveFloat, PositiveInt

from base_models.core.arrays import Codes, Floats
from base_models.core.compiled import allocating_kernel
from base_models.core.events import Events
from base_models.core.histories import Histories
from base_models.core.model import Cost
from base_models.core.products import Quantised, parts
from base_models.core.ranker import Ranker, Signals
from base_models.core.simd import LOOK_AHEAD, SIMD_WIDTH, dot, load, padded, prefetch, store
from base_models.core.sparse import Sparse
from base_models.core.threads import balanced_blocks, run_blocks
from base_models.rankers.samples import sample_histories
from base_models.rankers.weights import history_views

_MOST_EVENTS = 20_000_000
_FIT_STEPS = 2
_FOLD_IN_STEPS = 4


class ImplicitALS(Ranker):
    """p . q_i, minimising sum c (x - p_u . q_i)^2 + reg (|p_u|^2 + |q_i|^2) over every user and item.

    A pair with an event has x = 1 and c = 1 + confidence (1 + log count), and any other has x = 0 and c = 1
    (Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets", 2008). p is solved from
    the history. An empty history and an item with no event score 0. Memory is twice `n_factors` numbers an
    item, and as many for a user while fitting.

    Args:
        n_factors: The length of each vector of factors.
        n_epochs: Rounds of solving for the users and then the items.
        confidence: The extra weight of an event. None follows the data: the sparser, the higher.
        reg: The L2 weight. None follows the data.
        name, random_state, stacked: As in `Ranker`.
    """

    n_factors: PositiveInt = 128
    n_epochs: PositiveInt = 6
    confidence: PositiveFloat | None = None
    reg: PositiveFloat | None = None

    slow_to_fit: ClassVar[bool] = True

    def _fit(self, events: Events) -> None:
        histories = sample_histories(events, _MOST_EVENTS, self.random_state)
        n_items, n_events = int(np.count_nonzero(events.item_counts)), max(len(histories.items), 1)
        self.confidence_ = self.confidence or 0.4 * (len(histories) * n_items / n_events) ** 0.5
        reg = self.reg or 3.5 * (self.confidence_ * n_events / (len(histories) * n_items) ** 0.5) ** 0.5
        by_user = histories.matrix(self.confidence_ * histories.weights)
        by_item = by_user.T.tocsr()
        users, items = (np.zeros((n_rows, padded(self.n_factors)), np.float32) for n_rows in by_user.shape)
        start = np.random.default_rng(self.random_state).standard_normal((len(items), self.n_factors))
        items[:, : self.n_factors] = 0.1 * start * (np.diff(by_item.indptr) > 0)[:, None]
        for _ in range(self.n_epochs):
            users = _alternate(by_user, users, items, reg)
            items = _alternate(by_item, items, users, reg)
        self.whitened_ = items @ _whitening(items, reg)[1].T
        self.item_factors_ = Quantised.of(self.whitened_).for_scoring()

    def _score(self, histories: Histories) -> Floats:
        users = np.zeros((len(histories), self.whitened_.shape[1]), np.float32)
        confidences = histories.parts(self.confidence_ * histories.weights)
        _solve_rows(0, len(users), *confidences, users, self.whitened_, _FOLD_IN_STEPS)
        return Quantised.of(users).dot(Quantised(*self.item_factors_))

    def _signals(self, histories: Histories, items: Codes) -> Signals:
        vectors = self.whitened_[items]
        signals = {"length": np.sqrt(np.einsum("hck,hck->hc", vectors, vectors))}
        for name, view in history_views(histories, self.events_).items():
            signals[name] = np.einsum("hk,hck->hc", histories.product(self.whitened_, view), vectors)
        return signals

    def item_vectors(self) -> Floats:
        return self.whitened_

    def cost(self, events: Events) -> Cost:
        n_events, n_rows = min(len(events), _MOST_EVENTS), events.n_users + events.n_items
        return Cost(
            seconds=self.n_epochs * self.n_factors * (1.2e-9 * n_events + 2e-10 * self.n_factors * n_rows),
            memory=60.0 * n_events + 16.0 * self.n_factors * n_rows,
        )


def _whitening(factors: Floats, reg: float) -> tuple[Floats, Floats]:
    """L and its inverse, where L L' = factors' factors + reg I."""
    identity = np.eye(factors.shape[1])
    root = scipy.linalg.cholesky(factors.T @ factors + reg * identity, lower=True)
    return root.astype(np.float32), scipy.linalg.solve_triangular(root, identity, lower=True).astype(
        np.float32
    )


def _alternate(confidences: Sparse, own: Floats, other: Floats, reg: float) -> Floats:
    """`own`, moved towards its best given `other`.

    In whitened coordinates, the penalty and the sum over all pairs become the identity. A step of conjugate
    gradients then reads only a row's own events, and two steps are nearly exact.
    """
    root, inverse = _whitening(other, reg)
    own, blocks = own @ root, balanced_blocks(confidences.indptr)
    run_blocks(_solve_rows, blocks, *parts(confidences), own, other @ inverse.T, _FIT_STEPS)
    return own @ inverse


_GRADIENT, _DIRECTION, _PRODUCT = range(3)


@allocating_kernel
def _solve_rows(
    start: int,
    stop: int,
    starts: Codes,
    others: Codes,
    confidences: Floats,
    own: Floats,
    other: Floats,
    n_steps: int,
) -> None:
    """Conjugate gradients on (I + sum c q q') p = sum (1 + c) q for each row p of `own`, in place."""
    width = own.shape[1]
    work = np.zeros((3, width), np.float32)
    for row in range(start, stop):
        norm = np.float32(0)
        # Pass 0 finds the gradient at the starting point; each later one, the curvature along a direction.
        for step in range(n_steps + 1):
            for k in range(0, width, SIMD_WIDTH):
                if step == 0:
                    store(work, _DIRECTION, k, load(own, row, k))
                store(work, _PRODUCT, k, load(work, _DIRECTION, k))
            target = np.float32(step == 0)
            for entry in range(starts[row], starts[row + 1]):
                column, upcoming = others[entry], others[min(entry + LOOK_AHEAD, len(others) - 1)]
                error = confidences[entry] * (dot(other, column, work, _DIRECTION) - target) - target
                for k in range(0, width, SIMD_WIDTH):
                    prefetch(other, upcoming, k)
                    store(work, _PRODUCT, k, load(work, _PRODUCT, k) + load(other, column, k) * error)
            length = norm / dot(work, _DIRECTION, work, _PRODUCT) if step else np.float32(0)
            for k in range(0, width, SIMD_WIDTH):
                change = load(work, _PRODUCT, k)
                store(work, _GRADIENT, k, load(work, _GRADIENT, k) - change * length if step else change)
                store(own, row, k, load(own, row, k) - load(work, _DIRECTION, k) * length)
            previous, norm = norm, dot(work, _GRADIENT, work, _GRADIENT)
            if norm < 1e-16:
                break
            momentum = norm / previous if step else np.float32(0)
            for k in range(0, width, SIMD_WIDTH):
                store(work, _DIRECTION, k, load(work, _GRADIENT, k) + load(work, _DIRECTION, k) * momentum)

"""The linear stacker of lists."""

import numpy as np
from pydantic import PositiveFloat

from base_models.core import UNKNOWN, Floats, Mask
from blend.stackers.lists.listwise import Squash, log_softmax, softmax_targets
from blend.stackers.lists.stacker import Candidates, ListStacker

_MOST_QUERIES = 4000
_NEWTON_STEPS = 8


class Softmax(ListStacker, kind="softmax"):
    """A linear score, fitted so that a softmax over each query's candidates picks its hits.

    Args:
        reg: The L2 weight on the coefficients of the standardised features.
        name, random_state: As in `ListStacker`.
    """

    reg: PositiveFloat = 20.0

    def _fit(self, candidates: Candidates, hits: Mask) -> None:
        sample = slice(None, None, len(hits) // _MOST_QUERIES + 1)
        items, features = candidates.take(sample)
        self.squash_ = Squash().fit(candidates)
        self.weights_ = _newton(
            self.squash_(features), items == UNKNOWN, softmax_targets(hits[sample]), self.reg
        )

    def _predict(self, features: Floats) -> Floats:
        return np.asarray(np.einsum("rf,f->r", self.squash_(features), self.weights_))


def _newton(inputs: Floats, padding: Mask, targets: Floats, reg: float) -> Floats:
    """The weights with the least penalised cross-entropy. A step that overshoots is halved."""
    rows, masses = inputs.reshape(-1, inputs.shape[2]), targets.sum(axis=1, keepdims=True)

    def loss_at(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(rows @ weights, padding)
        return reg / 2 * float(weights @ weights) - float((targets * logs).sum()), np.exp(logs)

    weights = np.zeros(rows.shape[1], np.float32)
    loss, chances = loss_at(weights)
    for _ in range(_NEWTON_STEPS):
        gradient = (masses * chances - targets).ravel() @ rows + reg * weights
        means = chances[:, None, :] @ inputs
        spread = ((inputs - means) * np.sqrt(masses * chances)[:, :, None]).reshape(rows.shape)
        step = np.linalg.solve(spread.T @ spread + reg * np.eye(len(weights)), gradient).astype(np.float32)
        if step @ gradient < 1e-4 * loss:
            break
        while (tried := loss_at(weights - step))[0] > loss and step.any():
            step /= 2
        weights, (loss, chances) = weights - step, tried
    return weights

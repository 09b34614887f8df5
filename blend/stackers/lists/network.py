"""A small neural network as the stacker of lists."""

from itertools import pairwise

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from base_models.core import UNKNOWN, Doubles, Floats, Mask
from blend.stackers.lists.listwise import Squash, log_softmax, softmax_targets
from blend.stackers.lists.stacker import Candidates, ListStacker
from blend.stackers.neural import forward

_BATCH = 32
_WARM_UP_STEPS = 20


class ListNet(ListStacker, kind="listnet"):
    """A multilayer perceptron with the loss of `Softmax` (Cao et al., "Learning to Rank", 2007).

    Args:
        hidden: The width of each hidden layer.
        n_epochs: Passes over the queries.
        learning_rate: Adam's first step. It fades to 0.
        decay: The share of the weights that a step of size 1 takes away.
        name, random_state: As in `ListStacker`.
    """

    hidden: tuple[PositiveInt, ...] = (64, 32)
    n_epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 0.01
    decay: NonNegativeFloat = 0.05

    def _fit(self, candidates: Candidates, hits: Mask) -> None:
        rng = np.random.default_rng(self.random_state)
        self.squash_ = Squash().fit(candidates)
        inputs, padding = self.squash_(candidates.features), candidates.items == UNKNOWN
        targets = softmax_targets(hits)
        self.layers_ = [
            np.vstack([rng.standard_normal((n_in, n_out)) / n_in**0.5, np.zeros(n_out)]).astype(np.float32)
            for n_in, n_out in pairwise([inputs.shape[2], *self.hidden, 1])
        ]
        moments = [np.zeros((2, *layer.shape), np.float32) for layer in self.layers_]
        order = np.concatenate([rng.permutation(len(hits)) for _ in range(self.n_epochs)])
        batches = np.array_split(order, len(order) // _BATCH + 1)
        for step, batch in enumerate(batches, start=1):
            gradients = self._gradients(inputs[batch], padding[batch], targets[batch])
            rate = self.learning_rate * min(step / _WARM_UP_STEPS, 1) * (1 - step / (len(batches) + 1))
            for layer, (mean, square), gradient in zip(self.layers_, moments, gradients, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                layer -= rate * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-4) + self.decay * layer)

    def _gradients(self, inputs: Floats, padding: Mask, targets: Floats) -> list[Floats]:
        """Those of a batch's cross-entropy, by layer."""
        values = [inputs.reshape(-1, inputs.shape[2])]
        for layer in self.layers_[:-1]:
            sums = values[-1] @ layer[:-1]
            sums += layer[-1]
            values.append(np.maximum(sums, 0, out=sums))
        chances = np.exp(log_softmax(values[-1] @ self.layers_[-1][:-1], padding))
        errors = (chances * targets.sum(axis=1, keepdims=True) - targets).reshape(-1, 1)
        ones, gradients = np.ones(len(errors), np.float32), []
        for layer, below in zip(self.layers_[::-1], values[::-1], strict=True):
            gradients.append(np.vstack([below.T @ errors, ones @ errors]))
            if below is not values[0]:
                errors = np.dot(errors, layer[:-1].T)
                errors *= below > 0
        return gradients[::-1]

    def _predict(self, features: Floats) -> Doubles:
        return forward(self.squash_(features), self.layers_)

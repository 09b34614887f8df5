"""A small neural network as the stacker of lists."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from base_models.core import UNKNOWN, Doubles, Floats, Mask
from blend.stackers.lists.listwise import Squash, log_softmax, softmax_targets
from blend.stackers.lists.stacker import Candidates, ListStacker
from blend.stackers.perceptron import Trainer, forward
from blend.stackers.runs import Runs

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
        trainer = Trainer(inputs.shape[2], self.hidden, rng)
        order = np.concatenate([rng.permutation(len(hits)) for _ in range(self.n_epochs)])
        batches = np.array_split(order, len(order) // _BATCH + 1)
        for step, batch in enumerate(batches, start=1):
            outputs = trainer.outputs(inputs[batch].reshape(-1, inputs.shape[2]))
            chances, wanted = np.exp(log_softmax(outputs, padding[batch])), targets[batch]
            errors = (chances * wanted.sum(axis=1, keepdims=True) - wanted).reshape(-1, 1)
            rate = self.learning_rate * min(step / _WARM_UP_STEPS, 1) * (1 - step / (len(batches) + 1))
            trainer.step(errors, rate, decay=self.decay)
        self.layers_ = trainer.layers

    def _predict(self, features: Floats) -> Doubles:
        return forward(Runs.of(self.squash_(features)), self.layers_)

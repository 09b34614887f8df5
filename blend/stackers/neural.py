"""A neural network on what a ridge leaves over."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from base_models.core import Doubles, Floats, even_blocks, group_folds
from blend.stackers.corrector import Corrector, Leftover
from blend.stackers.out_of_fold import OutOfFold
from blend.stackers.perceptron import Trainer, forward
from blend.stackers.runs import Runs

_BATCH = 512
_BATCHES_PER_CHECK = 40
_PATIENCE = 8


class Neural(Corrector, kind="neural"):
    """A multilayer perceptron on the ridge's residual ("The BigChaos Solution").

    What is kept is a running average of the weights, taken where it best served a tenth of the users, set
    aside. The average is far steadier than any one step of Adam.

    Args:
        hidden: The width of each hidden layer.
        n_epochs, learning_rate: The most passes over the rows, and Adam's step.
        reg: The weight of the squared weights against the squared errors of all rows.
    """

    hidden: tuple[PositiveInt, ...] = (64, 32)
    n_epochs: PositiveInt = 12
    learning_rate: PositiveFloat = 0.002
    reg: NonNegativeFloat = 35.0

    def seconds(self, n_rows: int) -> float:
        return 0.1 + 1.2e-8 * self.n_epochs * sum(self.hidden) * n_rows

    def _fit_correction(self, inputs: Floats, blend: Doubles, oof: OutOfFold) -> None:
        aside = group_folds(oof.groups, 10, self.random_state) == 0
        rows, watched_inputs = np.flatnonzero(~aside), Runs.of(inputs[aside])
        fitted, watched = (
            Leftover(oof, blend, self.spread_, own) for own in (np.arange(len(oof)), np.flatnonzero(aside))
        )
        rng = np.random.default_rng(self.random_state)
        n_checks = max(self.n_epochs * len(rows) // (_BATCH * _BATCHES_PER_CHECK), self.n_epochs)
        order = np.concatenate([rng.permutation(rows) for _ in range(self.n_epochs)])
        batch = min(_BATCH, len(rows) // 40 + 1)
        trainer = Trainer(inputs.shape[1], self.hidden, rng)
        trainer.layers[-1][:] = 0  # It starts as the ridge itself.
        self.layers_: list[Floats] = []
        average = [layer.copy() for layer in trainer.layers]
        best, best_check = watched.loss(0), _PATIENCE
        for check, chunk in enumerate(np.array_split(order, n_checks)):
            some = inputs.take(chunk, axis=0)
            now = 0 if oof.objective.is_quadratic else forward(Runs.of(some), trainer.layers)
            # The squared error from these targets has the loss's own slope.
            targets = (now + fitted.pulls(now, chunk)[0]).astype(np.float32)[:, None]
            for start, stop in even_blocks(len(chunk), batch):
                errors = trainer.outputs(some[start:stop]) + trainer.layers[-1][-1] - targets[start:stop]
                if fitted.weights is not None:
                    errors *= fitted.weights[chunk[start:stop], None]
                trainer.step(errors, self.learning_rate, reg=self.reg * (stop - start) / len(rows))
            pull = np.float32(4 / (check + 4))
            average = [old + pull * (new - old) for old, new in zip(average, trainer.layers, strict=True)]
            loss = watched.loss(forward(watched_inputs, average))
            if loss < best:
                self.layers_, best, best_check = average, loss, check
            elif check >= best_check + _PATIENCE:
                break

    def _correction(self, inputs: Runs) -> Doubles:
        return forward(inputs, self.layers_) if self.layers_ else np.zeros(inputs.n_rows)

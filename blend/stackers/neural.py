"""A neural network: fitted by scikit-learn, kept as arrays and run by a kernel."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from base_models.core import Doubles, Floats, group_folds, kernel
from blend.stackers.corrector import Corrector, Leftover
from blend.stackers.out_of_fold import OutOfFold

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
    reg: NonNegativeFloat = 100.0

    def seconds(self, n_rows: int) -> float:
        return 0.5 + 2.5e-8 * self.n_epochs * sum(self.hidden) * n_rows

    def _fit_correction(self, inputs: Floats, blend: Doubles, oof: OutOfFold) -> None:
        from sklearn.neural_network import MLPRegressor

        aside = group_folds(oof.groups, 10, self.random_state) == 0
        rows, watched_inputs = np.flatnonzero(~aside), inputs[aside]
        fitted, watched = (
            Leftover(oof, blend, self.spread_, own) for own in (np.arange(len(oof)), np.flatnonzero(aside))
        )
        rng = np.random.default_rng(self.random_state)
        n_checks = max(self.n_epochs * len(rows) // (_BATCH * _BATCHES_PER_CHECK), self.n_epochs)
        order = np.concatenate([rng.permutation(rows) for _ in range(self.n_epochs)])
        batch = min(_BATCH, len(rows) // 40 + 1)
        network = MLPRegressor(
            hidden_layer_sizes=self.hidden,
            alpha=self.reg * batch / len(rows),
            batch_size=batch,
            learning_rate_init=self.learning_rate,
            shuffle=False,
            random_state=self.random_state,
        )
        self.layers_: list[Floats] = []
        layers: list[Floats] = []
        average: list[Floats] = []
        best, best_check = watched.loss(0), _PATIENCE
        for check, chunk in enumerate(np.array_split(order, n_checks)):
            # The squared error from these targets has the loss's own slope.
            some = inputs[chunk]
            now = forward(some, layers) if layers and not oof.objective.is_quadratic else 0
            targets = (now + fitted.pulls(now, chunk)[0]).astype(np.float32)
            network.partial_fit(some, targets, None if fitted.weights is None else fitted.weights[chunk])
            layers = [np.vstack(layer) for layer in zip(network.coefs_, network.intercepts_, strict=True)]
            pull = np.float32(4 / (check + 4))
            average = [old + pull * (new - old) for old, new in zip(average or layers, layers, strict=True)]
            loss = watched.loss(forward(watched_inputs, average))
            if loss < best:
                self.layers_, best, best_check = average, loss, check
            elif check >= best_check + _PATIENCE:
                break

    def _correction(self, inputs: Floats) -> Doubles:
        return forward(inputs, self.layers_) if self.layers_ else np.zeros(len(inputs))


def forward(inputs: Floats, layers: list[Floats]) -> Doubles:
    """Run a ReLU network whose layers are weight matrices with the biases as a last row."""
    for layer in layers[:-1]:
        inputs = np.maximum(_affine(inputs, layer), 0)
    return _affine(inputs, layers[-1])[:, 0].astype(np.float64)


@kernel
def _affine(inputs: Floats, layer: Floats) -> Floats:
    """Not BLAS, whose rounding depends on a row's place in the batch."""
    n_inputs, n_outputs = inputs.shape[1], layer.shape[1]
    outputs = np.empty((len(inputs), n_outputs), np.float32)
    for row in range(len(inputs)):
        x, y = inputs[row], outputs[row]
        for out in range(n_outputs):
            y[out] = layer[n_inputs, out]
        for k in range(0, n_inputs - 3, 4):  # Four inputs a pass spare most of the loads and stores of y.
            a, b, c, d = layer[k], layer[k + 1], layer[k + 2], layer[k + 3]
            xa, xb, xc, xd = x[k], x[k + 1], x[k + 2], x[k + 3]
            for out in range(n_outputs):
                y[out] += xa * a[out] + xb * b[out] + xc * c[out] + xd * d[out]
        for k in range(n_inputs - n_inputs % 4, n_inputs):
            for out in range(n_outputs):
                y[out] += x[k] * layer[k, out]
    return outputs

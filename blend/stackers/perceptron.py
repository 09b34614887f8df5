"""A ReLU network, as a list of weight matrices with the biases as a last row: running it, and training it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from base_models.core import Doubles, Floats, kernel
from base_models.core.simd import SIMD_WIDTH, empty_rows, load, store, zero_rows


class Trainer:
    """Backpropagation and Adam (Kingma and Ba, 2015), from random layers with one output."""

    def __init__(self, n_inputs: int, hidden: Sequence[int], rng: np.random.Generator) -> None:
        self.layers = [
            np.vstack([rng.standard_normal((n_in, n_out)) / n_in**0.5, np.zeros(n_out)]).astype(np.float32)
            for n_in, n_out in pairwise([n_inputs, *hidden, 1])
        ]
        self._moments = [np.zeros((2, *layer.shape), np.float32) for layer in self.layers]
        self._values: list[Floats] = []
        self._n_steps = 0

    def outputs(self, inputs: Floats) -> Floats:
        """A column for a batch, without the last bias. `step` then learns from this batch."""
        self._values = [inputs]
        for layer in self.layers[:-1]:
            sums = self._values[-1] @ layer[:-1]
            sums += layer[-1]
            self._values.append(np.maximum(sums, 0, out=sums))
        return self._values[-1] @ self.layers[-1][:-1]

    def gradients(self, errors: Floats) -> list[Floats]:
        """By layer, given the column of the loss's slopes at the last `outputs`."""
        ones, gradients = np.ones(len(errors), np.float32), []
        for layer, below in zip(self.layers[::-1], self._values[::-1], strict=True):
            gradients.append(np.vstack([below.T @ errors, ones @ errors]))
            if below is not self._values[0]:
                errors = np.dot(errors, layer[:-1].T)
                errors *= below > 0
        return gradients[::-1]

    def step(self, errors: Floats, rate: float, *, reg: float = 0, decay: float = 0) -> None:
        """`reg` penalises the squared weights in the loss, and `decay` shrinks them apart from it."""
        self._n_steps += 1
        settings = np.array([rate, reg, decay, 1 - 0.99**self._n_steps], np.float32)
        for layer, moments, gradient in zip(self.layers, self._moments, self.gradients(errors), strict=True):
            _adam(layer, gradient, moments[0], moments[1], settings)


def forward(inputs: Floats, layers: list[Floats]) -> Doubles:
    """Each row's output, which does not depend on the other rows."""
    for layer in layers:
        wide = zero_rows(*layer.shape)
        wide[:, : layer.shape[1]] = layer
        outputs = empty_rows(len(inputs), layer.shape[1])
        _affine(np.ascontiguousarray(inputs, np.float32), wide, layer is not layers[-1], outputs)
        inputs = outputs
    return inputs[:, 0].astype(np.float64)


@kernel
def _adam(layer: Floats, gradient: Floats, mean: Floats, square: Floats, settings: Floats) -> None:
    rate, reg, decay, warmth = settings
    for row in range(len(layer)):
        for out in range(layer.shape[1]):
            slope = gradient[row, out] + reg * layer[row, out]
            mean[row, out] += np.float32(0.1) * (slope - mean[row, out])
            square[row, out] += np.float32(0.01) * (slope * slope - square[row, out])
            size = np.sqrt(square[row, out] / warmth) + np.float32(1e-4)
            layer[row, out] -= rate * (mean[row, out] / size + decay * layer[row, out])
            if abs(layer[row, out]) < 1e-12:  # A dead unit's weights would become denormal, which is slow.
                layer[row, out] = mean[row, out] = 0


@kernel
def _affine(inputs: Floats, layer: Floats, rectified: bool, outputs: Floats) -> None:
    """Not BLAS, whose rounding depends on a row's place in the batch. Four rows share each load."""
    n_inputs, last = len(layer) - 1, len(inputs) - 1
    for first in range(0, len(inputs), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        w, x, y, z = inputs[first], inputs[second], inputs[third], inputs[fourth]
        for out in range(0, layer.shape[1], SIMD_WIDTH):
            a = b = c = d = load(layer, n_inputs, out)
            for k in range(n_inputs):
                weights = load(layer, k, out)
                a, b, c, d = a + w[k] * weights, b + x[k] * weights, c + y[k] * weights, d + z[k] * weights
            if rectified:
                a, b, c, d = a * (a > 0), b * (b > 0), c * (c > 0), d * (d > 0)
            store(outputs, first, out, a)
            store(outputs, second, out, b)
            store(outputs, third, out, c)
            store(outputs, fourth, out, d)

"""A ReLU network, as a list of weight matrices with the biases as a last row: running it, and training it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from base_models.core import Doubles, Floats, Longs, kernel
from base_models.core.simd import RUN, empty_rows, if_above, load_run, store, zero_run
from blend.stackers.runs import Runs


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


def forward(inputs: Runs, layers: list[Floats]) -> Doubles:
    """Each row's output, which does not depend on the other rows."""
    shapes = np.array([layer.shape for layer in layers])
    weights = np.zeros((len(layers), shapes[:, 0].max(), shapes[:, 1].max() + 2), np.float32)
    for padded, layer in zip(weights, layers, strict=True):
        padded[: len(layer), : layer.shape[1]] = layer
    outputs, values = Runs.empty(inputs.n_rows, 1), empty_rows(2 * max(weights.shape[1:]), RUN)
    _forward(inputs.values, weights, shapes, values, outputs.values)
    return outputs.column(0)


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
def _forward(runs: Floats, weights: Floats, shapes: Longs, values: Floats, outputs: Floats) -> None:
    """Not BLAS, whose rounding depends on a row's place in the batch. Three units share each load.

    A layer reads one half of `values` and writes the other.
    """
    for run in range(len(outputs)):
        source, target = 0, len(values) // 2
        for k in range(shapes[0, 0] - 1):
            store(values, k, 0, load_run(runs, run * (shapes[0, 0] - 1) + k, 0))
        for layer in range(len(shapes)):
            n_inputs, own = shapes[layer, 0] - 1, weights[layer]
            for trio in range((shapes[layer, 1] + 2) // 3):
                h, i, j = 3 * trio, 3 * trio + 1, 3 * trio + 2
                a = b = c = zero_run()
                a, b, c = a + own[n_inputs, h], b + own[n_inputs, i], c + own[n_inputs, j]
                for k in range(n_inputs):
                    inputs = load_run(values, source + k, 0)
                    a, b, c = a + own[k, h] * inputs, b + own[k, i] * inputs, c + own[k, j] * inputs
                if layer < len(shapes) - 1:
                    a, b, c = if_above(a, 0, a), if_above(b, 0, b), if_above(c, 0, c)
                store(values, target + h, 0, a)
                store(values, target + i, 0, b)
                store(values, target + j, 0, c)
            source, target = target, source
        store(outputs, run, 0, load_run(values, source, 0))

"""The machine's arithmetic: from ratings up to hidden units, down to levels, and a pass of learning."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import inlined, kernel, subroutine
from base_models.core.simd import SIMD_WIDTH, dot, load, store

# The rows of a pass's workspace, each a value for every hidden unit.
_CONTEXT, _DATA, _SAMPLE, _RECONSTRUCTION, _DIFFERENCE = range(5)
N_WORK_ROWS = 5

# The rates of the being-rated rows, and of the hidden and item biases, as shares of that of the weights.
_CONTEXT_RATE, _BIAS_RATE = 0.3, 0.1


class Machine(NamedTuple):
    weights: Floats
    """For each item, a row per level and then a row for being rated at all."""
    hidden_bias: Floats
    item_bias: Floats
    user_bias: Floats
    session_bias: Floats
    hidden: Floats
    """Each user's hidden probabilities less a half."""


class Cases(NamedTuple):
    """Ratings as levels, grouped by user."""

    starts: Longs
    items: Codes
    levels: NDArray[np.uint8]
    sessions: Codes


class Steps(NamedTuple):
    item_rates: Floats
    item_decays: Floats
    user_rate: float
    session_rate: float
    smoothing: Floats
    """Spreads the gradient of each level to those near it, as the levels are ordered."""


@inlined
def _add(target: Floats, target_row: int, source: Floats, source_row: int, scale: float) -> None:
    for unit in range(0, target.shape[1], SIMD_WIDTH):
        store(
            target, target_row, unit, load(target, target_row, unit) + load(source, source_row, unit) * scale
        )


@inlined
def _input_scale(n_rated: int) -> float:
    """Keeps a heavy user's units from saturating."""
    return float(np.sqrt(100 / (n_rated + 20)))


@inlined
def _activate(work: Floats, row: int) -> None:
    for unit in range(work.shape[1]):
        work[row, unit] = np.float32(1) / (np.float32(1) + np.exp(-work[row, unit])) - np.float32(0.5)


@inlined
def _softmax(logits: Floats, row: int) -> None:
    total, highest = np.float32(0), logits[row, 0]
    for level in range(logits.shape[1]):
        highest = max(highest, logits[row, level])
    for level in range(logits.shape[1]):
        logits[row, level] = np.exp(logits[row, level] - highest)
        total += logits[row, level]
    for level in range(logits.shape[1]):
        logits[row, level] /= total


@subroutine
def _infer(user: int, cases: Cases, machine: Machine, work: Floats) -> None:
    """Fill `_CONTEXT`, the input that ignores the levels, and `_DATA`, the units given the user's ratings."""
    weights, n_levels = machine.weights, machine.item_bias.shape[1]
    scale = _input_scale(cases.starts[user + 1] - cases.starts[user])
    for unit in range(work.shape[1]):
        work[_CONTEXT, unit], work[_DATA, unit] = machine.hidden_bias[0, unit], 0
    for row in range(cases.starts[user], cases.starts[user + 1]):
        first = cases.items[row] * (n_levels + 1)
        _add(work, _CONTEXT, weights, first + n_levels, scale)
        _add(work, _DATA, weights, first + cases.levels[row], scale)
    for unit in range(work.shape[1]):
        work[_DATA, unit] += work[_CONTEXT, unit]
    _activate(work, _DATA)


@kernel
def infer_hidden(users: Longs, cases: Cases, machine: Machine, work: Floats) -> None:
    for user in users:
        _infer(user, cases, machine, work)
        for unit in range(work.shape[1]):
            machine.hidden[user, unit] = work[_DATA, unit]


@kernel
def level_probabilities(users: Codes, items: Codes, hidden: Floats, weights: Floats, biases: Floats) -> None:
    """Turn each pair's biases into the probabilities of its levels."""
    n_levels = biases.shape[1]
    for row, user in enumerate(users):
        for level in range(n_levels):
            biases[row, level] += dot(hidden, user, weights, items[row] * (n_levels + 1) + level)
        _softmax(biases, row)


@kernel
def learn(
    users: Longs,
    cases: Cases,
    machine: Machine,
    steps: Steps,
    rate_scale: float,
    clamped: bool,
    rng: np.random.Generator,
    work: Floats,
    chances: Floats,
) -> None:
    """One step of contrastive divergence for each user in turn, with all rates multiplied by `rate_scale`.

    `clamped` holds the units at `machine.hidden`, which leaves a softmax regression of the levels on them.
    """
    weights, hidden_bias, item_bias, user_bias, session_bias, hidden = machine
    starts, items, levels, sessions = cases
    n_levels, n_units, smoothing = item_bias.shape[1], work.shape[1], steps.smoothing
    for user in users:
        start, stop = starts[user], starts[user + 1]
        if clamped:
            for unit in range(n_units):
                work[_DATA, unit] = work[_SAMPLE, unit] = work[_RECONSTRUCTION, unit] = hidden[user, unit]
        else:
            _infer(user, cases, machine, work)
            for unit in range(n_units):
                work[_SAMPLE, unit] = 0.5 if rng.random() < work[_DATA, unit] + 0.5 else -0.5
                work[_RECONSTRUCTION, unit] = work[_CONTEXT, unit]

        scale = _input_scale(stop - start)
        for row in range(start, stop):
            item, first = items[row], items[row] * (n_levels + 1)
            for level in range(n_levels):
                bias = item_bias[item, level] + user_bias[user, level] + session_bias[sessions[row], level]
                chances[row - start, level] = bias + dot(work, _SAMPLE, weights, first + level)
            _softmax(chances, row - start)
            if not clamped:
                draw, dreamt = rng.random(), first
                for level in range(n_levels - 1):
                    draw -= chances[row - start, level]
                    dreamt += draw > 0
                _add(work, _RECONSTRUCTION, weights, dreamt, scale)
        if not clamped:
            _activate(work, _RECONSTRUCTION)
        for unit in range(n_units):
            work[_DIFFERENCE, unit] = work[_DATA, unit] - work[_RECONSTRUCTION, unit]

        _add(hidden_bias, 0, work, _DIFFERENCE, _BIAS_RATE * rate_scale * steps.item_rates[items[start]])
        for row in range(start, stop):
            item, first = items[row], items[row] * (n_levels + 1)
            rate = rate_scale * steps.item_rates[item]
            kept = 1 / (1 + rate * steps.item_decays[item])
            if rate:  # An item with no rate is never written to, since other models may share it.
                _add(weights, first + n_levels, work, _DIFFERENCE, _CONTEXT_RATE * rate)
            for level in range(n_levels):
                seen, expected = smoothing[level, levels[row]], np.float32(0)
                for other in range(n_levels):
                    expected += smoothing[level, other] * chances[row - start, other]
                user_bias[user, level] += rate_scale * steps.user_rate * (seen - expected)
                session_bias[sessions[row], level] += rate_scale * steps.session_rate * (seen - expected)
                if not rate:
                    continue
                item_bias[item, level] += _BIAS_RATE * rate * (seen - expected)
                for unit in range(0, n_units, SIMD_WIDTH):
                    change = load(work, _DATA, unit) * (rate * seen) - load(work, _RECONSTRUCTION, unit) * (
                        rate * expected
                    )
                    store(weights, first + level, unit, (load(weights, first + level, unit) + change) * kept)

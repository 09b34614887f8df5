"""Trees as arrays, so that scoring needs no LightGBM."""

from typing import Any

import numpy as np

from base_models.core import Codes, Doubles, Floats, Longs, Mask, kernel
from base_models.core.simd import RUN, if_above, load_run, store, zero_rows, zero_run
from blend.stackers.runs import Runs

_LARGEST = 1e38


def complete_trees(booster: Any, depth: int) -> tuple[Codes, Doubles, Doubles]:
    """A booster's trees, padded to full depth, where node n has the children 2n and 2n + 1."""
    trees = booster.dump_model()["tree_info"]
    width = 1 << depth
    columns = np.zeros((len(trees), width), np.int32)
    thresholds, leaves = np.zeros(columns.shape), np.zeros(columns.shape)

    def place(tree: int, node: dict[str, Any], position: int, levels_left: int) -> None:
        if "leaf_value" in node:
            first = (position << levels_left) - width
            leaves[tree, first : first + (1 << levels_left)] = node["leaf_value"]
            return
        columns[tree, position], thresholds[tree, position] = node["split_feature"], node["threshold"]
        place(tree, node["left_child"], 2 * position, levels_left - 1)
        place(tree, node["right_child"], 2 * position + 1, levels_left - 1)

    for number, tree in enumerate(trees):
        place(number, tree["tree_structure"], 1, depth)
    return columns, thresholds, leaves


def sum_trees(inputs: Runs, columns: Codes, thresholds: Doubles, leaves: Doubles) -> Doubles:
    """Each row's total over `complete_trees`.

    A tree is its leftmost leaf, plus a step at each split where the row turns right. Many rows at once can
    be tested against every split in less time than each would take to follow its own path.
    """
    if leaves.shape[1] == 2:  # The last two levels are taken together, so stumps get a second.
        columns, thresholds = np.tile(columns, 2), np.tile(thresholds, 2)
        leaves = leaves.repeat(2, axis=1)
    width = leaves.shape[1]
    trees, tops = np.nonzero(_splits(leaves)[:, : width // 2])
    trees, nodes = trees[:, None], np.column_stack([tops, 2 * tops, 2 * tops + 1])
    spans = width >> np.log2(nodes).astype(np.int64)
    leftmost = nodes * spans - width
    steps = leaves[trees, leftmost + spans // 2] - leaves[trees, leftmost]
    splits = columns[trees, nodes], _rounded_down(thresholds[trees, nodes]), steps.astype(np.float32)
    reached, totals = zero_rows(width // 2, RUN), Runs.empty(inputs.n_rows, 1)
    reached[1] = 1
    _add_steps(inputs.values, np.ascontiguousarray(tops), *splits, reached, totals.values)
    return totals.column(0) + float(leaves[:, 0].sum())


def _splits(leaves: Doubles) -> Mask:
    """By tree and node, whether the leaves below differ. That leaves out the padding."""
    splits = np.zeros(leaves.shape, bool)
    firsts, below, width = leaves, np.zeros(leaves.shape, bool), leaves.shape[1]
    while width := width // 2:
        below = below[:, ::2] | below[:, 1::2] | (firsts[:, ::2] != firsts[:, 1::2])
        firsts, splits[:, width : 2 * width] = firsts[:, ::2], below
    return splits


def _rounded_down(thresholds: Doubles) -> Floats:
    """A float32 exceeds the result just when it exceeds the threshold."""
    nearest = thresholds.clip(-_LARGEST, _LARGEST).astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)


@kernel
def _add_steps(
    runs: Floats,
    nodes: Longs,
    columns: Codes,
    thresholds: Floats,
    steps: Floats,
    reached: Floats,
    totals: Floats,
) -> None:
    """`reached` is 1 for the rows of a run that come to a node. Parents precede their children.

    Each split is given with its two children. Those of the last level are done with it, which spares stores.
    """
    for run in range(len(totals)):
        first, sums = run * (len(runs) // len(totals)), zero_run()
        for split in range(len(nodes)):
            node, column, threshold, step = nodes[split], columns[split], thresholds[split], steps[split]
            if 2 * node < len(reached):
                here = load_run(reached, node, 0)
                right = if_above(load_run(runs, first + column[0], 0), threshold[0], here)
                sums += step[0] * right
                store(reached, 2 * node, 0, here - right)
                store(reached, 2 * node + 1, 0, right)
            else:
                left = if_above(load_run(runs, first + column[1], 0), threshold[1], step[1])
                right = if_above(load_run(runs, first + column[2], 0), threshold[2], step[2])
                turn = if_above(load_run(runs, first + column[0], 0), threshold[0], step[0] + right - left)
                sums += (left + turn) * load_run(reached, node, 0)
        store(totals, run, 0, sums)

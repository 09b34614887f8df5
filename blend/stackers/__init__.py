"""Stackers: models that learn to combine base predictions."""

from base_models.core import named
from blend.stackers.bagged import Bagged
from blend.stackers.combined import Auto, Combined
from blend.stackers.gbdt import GBDT
from blend.stackers.linear import Greedy, Linear, Mean, Single
from blend.stackers.lists import LambdaRank, ListNet, ListStacker, Softmax
from blend.stackers.neural import Neural
from blend.stackers.out_of_fold import OutOfFold
from blend.stackers.routed import Routed
from blend.stackers.stacker import Stacker
from blend.stackers.varying import Binned, FeatureWeighted

__all__ = [
    "GBDT",
    "Auto",
    "Bagged",
    "Binned",
    "Combined",
    "FeatureWeighted",
    "Greedy",
    "LambdaRank",
    "Linear",
    "ListNet",
    "ListStacker",
    "Mean",
    "Neural",
    "OutOfFold",
    "Routed",
    "Single",
    "Softmax",
    "Stacker",
    "as_stacker",
]


def as_stacker(stacker: Stacker | str) -> Stacker:
    """The stacker itself, or the one of that name with its default settings."""
    return stacker if isinstance(stacker, Stacker) else named(str(stacker), Stacker)()

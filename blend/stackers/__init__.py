"""Stackers: models that learn to combine base predictions."""

from base_models.core.component import registered
from blend.stackers.bagged import Bagged
from blend.stackers.committee import Auto, Combined
from blend.stackers.gbdt import GBDT
from blend.stackers.linear import Greedy, Linear, Mean
from blend.stackers.neural import Neural
from blend.stackers.stacker import Stacker, Trial
from blend.stackers.varying import Binned, FeatureWeighted

__all__ = [
    "GBDT",
    "Auto",
    "Bagged",
    "Binned",
    "Combined",
    "FeatureWeighted",
    "Greedy",
    "Linear",
    "Mean",
    "Neural",
    "Stacker",
    "Trial",
    "as_stacker",
]


def as_stacker(stacker: Stacker | str) -> Stacker:
    """The stacker itself, or the one of that name with its default settings."""
    built = stacker if isinstance(stacker, Stacker) else registered(str(stacker), Stacker)()
    assert isinstance(built, Stacker)
    return built

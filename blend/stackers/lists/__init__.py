"""Stackers for lists: they learn to order a query's candidates."""

from blend.stackers.lists.lambdarank import LambdaRank
from blend.stackers.lists.network import ListNet
from blend.stackers.lists.softmax import Softmax
from blend.stackers.lists.stacker import Candidates, ListStacker

__all__ = ["Candidates", "LambdaRank", "ListNet", "ListStacker", "Softmax"]

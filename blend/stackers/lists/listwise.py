"""What the stackers with a softmax loss share: the scaling of the features, and the loss itself."""

from typing import Self

import numpy as np

from base_models.core import UNKNOWN, Component, Floats, Mask
from blend.stackers.lists.stacker import Candidates

_SAMPLE_QUERIES = 500
_PADDING_LOGIT = np.float32(-1e4)


class Squash(Component, kind="_Squash"):
    """Standardises asinh(feature / its typical size), since features have long tails."""

    def fit(self, candidates: Candidates) -> Self:
        items, features = candidates.take(slice(None, None, len(candidates.items) // _SAMPLE_QUERIES + 1))
        rows = features[items != UNKNOWN]
        sizes = np.abs(rows).mean(axis=0)
        self.scales_ = 2 / np.where(sizes > 1e-20, sizes, np.inf).astype(np.float32)
        squashed = np.arcsinh(rows * self.scales_)
        self.means_, self.deviations_ = squashed.mean(axis=0), squashed.std(axis=0) + np.float32(0.05)
        return self

    def __call__(self, features: Floats) -> Floats:
        squashed = features * self.scales_
        np.arcsinh(squashed, out=squashed)
        squashed -= self.means_
        squashed /= self.deviations_
        return squashed


def softmax_targets(hits: Mask) -> Floats:
    """Each hit's weight. A query with many hits counts for more than one with few, but not in proportion."""
    return np.asarray(hits / np.sqrt(hits.sum(axis=1, keepdims=True)), np.float32)


def log_softmax(logits: Floats, padding: Mask) -> Floats:
    """Over each query's candidates. `logits` has a number for each entry of `padding`."""
    logits = np.where(padding, _PADDING_LOGIT, logits.reshape(padding.shape))
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits

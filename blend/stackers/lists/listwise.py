"""What the stackers with a softmax loss share: the scaling of the features, and the loss itself."""

from typing import Self

import numpy as np

from base_models.core import UNKNOWN, Component, Floats, Mask
from blend.stackers.lists.stacker import Candidates

_SAMPLE_QUERIES = 500
_PADDING_LOGIT = np.float32(-1e4)


class Squash(Component, kind="_Squash"):
    """Standardises the signed log(1 + |feature / its typical size|), since features have long tails."""

    def fit(self, candidates: Candidates) -> Self:
        items, features = candidates.take(slice(None, None, len(candidates.items) // _SAMPLE_QUERIES + 1))
        rows = features[items != UNKNOWN]
        sizes = np.abs(rows).mean(axis=0)
        self.scales_ = 4 / np.where(sizes > 1e-20, sizes, np.inf).astype(np.float32)
        squashed = self._logs(rows)
        self.means_, self.deviations_ = squashed.mean(axis=0), squashed.std(axis=0) + np.float32(0.05)
        return self

    def __call__(self, features: Floats) -> Floats:
        squashed = self._logs(features)
        squashed -= self.means_
        squashed /= self.deviations_
        return np.asarray(squashed, np.float32)

    def _logs(self, features: Floats) -> Floats:
        sizes = np.abs(features)
        sizes *= self.scales_
        sizes += 1
        return np.asarray(np.copysign(np.log(sizes, out=sizes), features, out=sizes))


def softmax_targets(hits: Mask) -> Floats:
    """Each hit's weight. A query with many hits counts for more than one with few, but not in proportion."""
    return np.asarray(hits / np.sqrt(hits.sum(axis=1, keepdims=True)), np.float32)


def log_softmax(logits: Floats, padding: Mask) -> Floats:
    """Over each query's candidates. `logits` has a number for each entry of `padding`."""
    logits = np.where(padding, _PADDING_LOGIT, logits.reshape(padding.shape))
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits

"""Stackers for lists: they learn to order a query's candidates."""

from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from base_models import UNKNOWN
from base_models.core.arrays import Codes, Doubles, Floats, Longs, Mask
from base_models.core.component import Component
from base_models.core.threads import even_blocks, serial_blas, thread_count
from blend.stackers.gbdt import Share, complete_trees, walk_trees

_LINEAR_QUERIES = 4000
_NEWTON_STEPS = 8


class Candidates(NamedTuple):
    """The items drawn for some queries, and what is known of each."""

    items: Codes
    """Queries by places, padded with `UNKNOWN`."""
    features: Floats
    """Queries by places by features."""

    def take(self, queries: Longs | Mask | slice) -> "Candidates":
        return Candidates(self.items[queries], self.features[queries])


class ListStacker(Component, kind="_ListStacker"):
    """Learns to order candidates. Write `_fit` and `_predict`; state is kept as in a `Model`.

    Args:
        name: The stacker's name on the leaderboard. By default, its kind.
        random_state: The seed of its random choices.
    """

    name: str | None = None
    random_state: int = 0

    @property
    def label(self) -> str:
        return self.name or self.kind

    def fit(self, candidates: Candidates, hits: Mask) -> Self:
        """Learn from queries that each have one of `hits` among their candidates. Returns this stacker."""
        with serial_blas:
            self._fit(candidates, hits)
        return self

    def predict(self, candidates: Candidates) -> Floats:
        """Queries by places: a score that never depends on the other candidates, and -inf for padding."""
        features = candidates.features
        scores = self._predict(features.reshape(-1, features.shape[2])).reshape(features.shape[:2])
        return np.where(candidates.items == UNKNOWN, -np.inf, scores).astype(np.float32)

    def _fit(self, candidates: Candidates, hits: Mask) -> None:
        raise NotImplementedError

    def _predict(self, features: Floats) -> Floats | Doubles:
        """A score for each row of `features`."""
        raise NotImplementedError


class Softmax(ListStacker, kind="softmax"):
    """A linear score, fitted so that a softmax over each query's candidates picks its hits.

    Features have long tails, so each enters as asinh(feature / its typical size).

    Args:
        reg: The L2 weight on the coefficients.
        name, random_state: As in `ListStacker`.
    """

    reg: PositiveFloat = 10.0

    def _fit(self, candidates: Candidates, hits: Mask) -> None:
        sample = slice(None, None, len(hits) // _LINEAR_QUERIES + 1)
        (items, features), hits = candidates.take(sample), hits[sample]
        sizes = np.abs(features[items != UNKNOWN][:: items.size // 20_000 + 1]).mean(axis=0)
        self.scales_ = 1 / np.where(sizes > 1e-20, sizes, np.inf).astype(np.float32)
        inputs = np.arcsinh(features * self.scales_)
        targets = (hits / np.sqrt(hits.sum(axis=1, keepdims=True))).astype(np.float32)
        self.weights_ = _fit_softmax(
            inputs, np.where(items == UNKNOWN, np.float32(-1e4), 0), targets, self.reg
        )

    def _predict(self, features: Floats) -> Floats:
        return np.asarray(np.einsum("rf,f->r", np.arcsinh(features * self.scales_), self.weights_))


class LambdaRank(ListStacker, kind="lambdarank"):
    """Boosted trees that improve on `Softmax` (Burges, "From RankNet to LambdaRank to LambdaMART", 2010).

    Args:
        n_trees: The most trees. Few queries get fewer.
        learning_rate: The share of each tree that is added.
        max_depth, n_leaves, min_leaf_rows: The limits on one tree.
        feature_share: The share of the features that each tree may split on.
        name, random_state: As in `ListStacker`.
    """

    n_trees: PositiveInt = 100
    learning_rate: PositiveFloat = 0.07
    max_depth: Annotated[int, Field(ge=1, le=10)] = 6
    n_leaves: Annotated[int, Field(ge=2)] = 31
    min_leaf_rows: PositiveInt = 200
    feature_share: Share = 0.3

    def _fit(self, candidates: Candidates, hits: Mask) -> None:
        import lightgbm

        self.linear_ = Softmax().fit(candidates, hits)
        drawn = candidates.items != UNKNOWN
        features = candidates.features[drawn]
        start = np.concatenate([self.linear_._predict(features[a:b]) for a, b in even_blocks(len(features))])
        settings = {
            "objective": "lambdarank",
            "lambdarank_truncation_level": 30,
            "learning_rate": self.learning_rate,
            "max_depth": self.max_depth,
            "num_leaves": self.n_leaves,
            "min_data_in_leaf": self.min_leaf_rows,
            "feature_fraction": self.feature_share,
            "lambda_l2": 10.0,
            "max_bin": 63,
            "bin_construct_sample_cnt": 20_000,
            "use_missing": False,
            "seed": self.random_state,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": thread_count() if len(features) > 500_000 else 1,
            "verbosity": -1,
            "metric": "None",
        }
        rows = lightgbm.Dataset(
            features, hits[drawn], group=drawn.sum(axis=1), init_score=start, params=settings
        )
        booster = lightgbm.train(settings, rows, min(self.n_trees, len(hits) // 20 + 1))
        self.columns_, self.thresholds_, self.leaves_ = complete_trees(booster, self.max_depth)

    def _predict(self, features: Floats) -> Doubles:
        trees = walk_trees(features, self.columns_, self.thresholds_, self.leaves_, self.max_depth)
        return trees + self.linear_._predict(features)


def _fit_softmax(inputs: Floats, offsets: Floats, targets: Floats, reg: float) -> Floats:
    """The weights with the least penalised cross-entropy, by Newton's method with halved steps."""
    rows, masses = inputs.reshape(-1, inputs.shape[2]), targets.sum(axis=1, keepdims=True)

    def loss_at(weights: Floats) -> tuple[float, Floats]:
        logits = (rows @ weights).reshape(targets.shape) + offsets
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        return reg / 2 * float(weights @ weights) - float((targets * logits).sum()), np.exp(logits)

    weights = np.zeros(rows.shape[1], np.float32)
    loss, chances = loss_at(weights)
    for _ in range(_NEWTON_STEPS):
        gradient = (masses * chances - targets).ravel() @ rows + reg * weights
        means = chances[:, None, :] @ inputs
        spread = ((inputs - means) * np.sqrt(masses * chances)[:, :, None]).reshape(rows.shape)
        step = np.linalg.solve(spread.T @ spread + reg * np.eye(len(weights)), gradient).astype(np.float32)
        if step @ gradient < 1e-4 * loss:
            break
        while (tried := loss_at(weights - step))[0] > loss and step.any():
            step /= 2
        weights, (loss, chances) = weights - step, tried
    return weights

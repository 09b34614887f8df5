"""An approximation of the whole blend that is one matrix product."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from base_models.core import Codes, Doubles, Floats, Pairs, even_blocks, parallel_map
from base_models.core.products import Quantised
from blend.ensemble import Ensemble

SAMPLE_PAIRS = 100_000
RIDGE = 1e-3
OPTIMISM = 1.0
"""Spreads added to an item's offset, so that those which the products fit badly get their chance."""
PRIOR_PAIRS = 4
"""An item's offset and spread are shrunk as if it had this many more, ordinary, pairs."""


@dataclass(frozen=True, eq=False)
class Approximation:
    """The models' factor products, weighted by a ridge fitted to the blend's own undated scores.

    What the products miss on the sampled pairs gives each item an offset and a spread. All is in standard
    deviations of the ratings.
    """

    users: list[Floats]
    """Each model's, joined only a block at a time."""
    items: Quantised
    offsets: Floats

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self | None:
        """None if no model has factors."""
        factors = [pair for model in ensemble.models if (pair := model.factors()) is not None]
        if not factors:
            return None
        pairs = _sample(ensemble)
        scores = (ensemble.score(pairs).values - ensemble.scale.mean) / ensemble.scale.deviation
        products = np.column_stack([_products(users, items, pairs) for users, items in factors])
        centred = products - products.mean(axis=0)
        gram = centred.T @ centred + RIDGE * len(pairs) * np.eye(len(factors))
        weights = np.linalg.solve(gram, centred.T @ scores)
        misses = scores - products @ weights
        n_items = ensemble.history.n_items
        offsets = _item_means(pairs.items, misses, n_items)
        variances = _item_means(pairs.items, np.square(misses - offsets[pairs.items]), n_items)
        items = np.hstack([np.float32(w) * items for w, (_, items) in zip(weights, factors, strict=True)])
        offsets += OPTIMISM * np.sqrt(variances)
        return cls([users for users, _ in factors], Quantised.of(items), offsets)

    def only(self, items: Codes) -> Self:
        return replace(self, items=self.items.take(items), offsets=self.offsets[items])

    def for_users_of(self, ensemble: Ensemble) -> Self:
        """For a copy of the ensemble that has other users."""
        return replace(self, users=[pair[0] for model in ensemble.models if (pair := model.factors())])

    def estimates(self, users: Codes) -> Floats:
        """Users by items: an optimistic estimate of each score."""
        estimates = Quantised.of(np.hstack([matrix[users] for matrix in self.users])).dot(self.items)
        estimates += self.offsets
        return estimates


def _sample(ensemble: Ensemble) -> Pairs:
    """Every rated item, each with a few users drawn at random."""
    history = ensemble.history
    users, items = np.flatnonzero(history.user_counts), np.flatnonzero(history.item_counts)
    items = np.repeat(items, np.clip(SAMPLE_PAIRS // len(items), 2, 32))
    return Pairs.of(np.random.default_rng(0).choice(users, len(items)), items)


def _products(users: Floats, items: Floats, pairs: Pairs) -> Doubles:
    def of_block(block: tuple[int, int]) -> Floats:
        rows = slice(*block)
        return np.asarray(np.einsum("ij,ij->i", users[pairs.users[rows]], items[pairs.items[rows]]))

    return np.concatenate(parallel_map(of_block, even_blocks(len(pairs), 4096)), dtype=np.float64)


def _item_means(items: Codes, values: Doubles, n_items: int) -> Floats:
    sums = np.bincount(items, values, n_items) + PRIOR_PAIRS * values.mean()
    return np.asarray(sums / (np.bincount(items, minlength=n_items) + PRIOR_PAIRS), np.float32)

"""Small standardised ratings with known structure, for testing models."""

import numpy as np

from base_models import Pairs, Ratings

START = 1_500_000_000


def planted_ratings(n_users=300, n_items=80, density=0.35, noise=0.3, levels=None, seed=0):
    """Biases plus three factors plus noise, dated over two years. The last user and item have no rating."""
    rng = np.random.default_rng(seed)
    truth = 0.45 * rng.normal(size=(n_users, 3)) @ rng.normal(size=(3, n_items))
    truth += 0.4 * rng.normal(size=(n_users, 1)) + 0.4 * rng.normal(size=n_items)
    users, items = np.nonzero(rng.random(truth.shape) < density)
    values = truth[users, items] + noise * rng.normal(size=len(users))
    if levels:
        values = np.clip(np.round(values + (levels + 1) / 2), 1, levels)
    times = START + rng.integers(0, 730 * 86_400, len(users))
    pairs = Pairs.of(users + 1, items + 1, times)
    return Ratings.build(pairs, (values - values.mean()) / values.std(), n_users + 2, n_items + 2)


def hold_out(ratings, share=0.15, seed=0):
    held = np.random.default_rng(seed).random(len(ratings)) < share
    return ratings.subset(~held), ratings.subset(held)


def rmse(model, ratings):
    return float(np.sqrt(np.mean((model.predict(ratings.pairs) - ratings.values) ** 2)))

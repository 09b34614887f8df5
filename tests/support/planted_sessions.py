"""Planted ratings that were entered in sessions, each with a mood of its own."""

import numpy as np
from planted import START, planted_ratings

from base_models import Pairs, Ratings


def moody_ratings():
    plain, rng = planted_ratings(), np.random.default_rng(0)
    sessions = rng.integers(0, 3, len(plain))
    values = 0.8 * plain.values + 0.6 * rng.normal(size=(plain.n_users, 3))[plain.users, sessions]
    pairs = Pairs.of(plain.users, plain.items, START + 10**7 * sessions)
    return Ratings.build(pairs, values, plain.n_users, plain.n_items)

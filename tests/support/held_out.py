"""Out-of-fold rows with a planted truth."""

import numpy as np

from blend.stackers import OutOfFold


def planted(n=4000, switch=1.0, seed=0):
    """Model a is the better where support is high and b where it is low. Model c is noise."""
    rng = np.random.default_rng(seed)
    truth, support = rng.normal(3, 1, n), rng.uniform(-1, 1, n)
    noise = rng.normal(size=(3, n))
    a, b = (truth + 0.5 * (1 - sign * switch * support) * noise[k] for k, sign in enumerate([1, -1]))
    return OutOfFold(
        model_names=["a", "b", "c"],
        predictions=np.column_stack([a, b, 3 + noise[2]]),
        covered=np.ones((n, 3), bool),
        feature_names=["support", "noise"],
        feature_owners=[None, None],
        features=np.column_stack([support, rng.normal(size=n)]).astype(np.float32),
        targets=truth + 0.1 * rng.normal(size=n),
        groups=(groups := rng.integers(200, size=n, dtype=np.int32)),
        users=groups + 1,
        items=rng.integers(200, size=n, dtype=np.int32),
        times=np.zeros(n, np.int64),
        folds=np.zeros(n, np.int32),
        kinds=np.zeros(n, np.int8),
        statuses=np.zeros(n, np.int8),
        probe=np.ones(n, bool),
    )

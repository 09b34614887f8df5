import numpy as np
import pytest

from base_models.core import top_k


@pytest.mark.parametrize("n_columns, k", [(5, 9), (300, 1), (3000, 10), (3000, 700)])
@pytest.mark.parametrize("decimals", [0, 2, 7])
def test_top_k_matches_a_full_sort(n_columns, k, decimals):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(12, n_columns)).round(decimals).astype(np.float32)
    scores[::3] *= rng.random((4, n_columns)) < 0.002
    scores[1] = -np.abs(scores[1])
    allowed = rng.random(scores.shape) < np.linspace(0, 1, 12)[:, None] ** 3
    ties = rng.permutation(n_columns).astype(np.int32)
    for row, found in enumerate(top_k(scores, allowed, k, ties)):
        columns = ties[allowed[row, ties]]
        expected = columns[np.argsort(-scores[row, columns], kind="stable")][:k]
        np.testing.assert_array_equal(found, np.pad(expected, (0, k - len(expected))))

import numpy as np
import pytest
from scipy.sparse import csr_array

from base_models.core import flatten, restore
from blend.stackers.list_metrics import coverage, find_hits, score_lists
from blend.stackers.lists import Candidates, LambdaRank, ListNet, Softmax


def planted(n_queries, seed):
    """The hit has the highest first feature plus size of the second. The last two places are padding."""
    features = np.random.default_rng(seed).normal(size=(n_queries, 12, 4)).astype(np.float32)
    features[:, :, 3] = 0
    merits = (features[:, :, 0] + 2 * np.abs(features[:, :, 1]))[:, :10]
    items = np.tile(np.r_[1:11, 0, 0].astype(np.int32), (n_queries, 1))
    return Candidates(items, features), np.arange(12) == merits.argmax(axis=1)[:, None]


@pytest.mark.parametrize(
    "stacker, least",
    [(Softmax(), 0.25), (ListNet(), 0.8), (LambdaRank(feature_share=1, learning_rate=0.3), 0.7)],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_stackers_learn_and_score_each_query_alone(stacker, least):
    fitted, (candidates, hits) = stacker.fit(*planted(1200, 0)), planted(200, 1)
    scores = fitted.predict(candidates)
    assert np.mean(scores.argmax(axis=1) == hits.argmax(axis=1)) > least
    assert np.isneginf(scores[:, 10:]).all()
    np.testing.assert_array_equal(restore(flatten(fitted)).predict(candidates.take(slice(7, 8))), scores[7:8])


def test_metrics_of_known_lists():
    lists = np.array([[3, 1, 2], [4, 0, 0]], np.int32)
    hits = find_hits(lists, csr_array([[0, 1, 0, 0, 1], [1, 0, 0, 0, 1]]))
    assert hits.tolist() == [[False, True, False], [True, False, False]]
    ndcg, recall, precision = score_lists(hits, np.array([2, 1]))
    np.testing.assert_allclose(ndcg, [1 / (np.log2(3) + 1), 1])
    assert (recall.tolist(), precision.tolist()) == ([0.5, 1], [1 / 3, 1 / 3])
    assert coverage(lists[1:], np.array([0, 5, 0, 0, 2])) == 0.5

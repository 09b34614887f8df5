from dataclasses import replace

import numpy as np
import pytest
from model_suite import TEST, TRAIN, ModelSuite
from planted import START, hold_out, planted_ratings, rmse

from base_models import NO_TIME, Pairs, Ratings
from base_models.core.threads import thread_budget
from base_models.neighbours import similarity
from base_models.neighbours.knn import ItemKNN, UserKNN
from base_models.neighbours.similarity import SIMILARITY_OF_LEVEL, link_counts

SPARSE = planted_ratings(n_users=150, n_items=400, density=0.03)


class TestItemKNN(ModelSuite):
    model = ItemKNN()
    max_rmse = 0.65


class TestUserKNN(ModelSuite):
    model = UserKNN(time_boost=3)
    max_rmse = 0.7


def dense(model, column):
    """A per-rating column as a matrix with the compared side across, and NaN where there is no rating."""
    ratings = model.history_
    matrix = np.full((ratings.n_users, ratings.n_items), np.nan)
    matrix[ratings.users, ratings.items] = column
    return matrix.T if model.compares_users else matrix


def residuals(model):
    return dense(model, model.history_.values - model.baseline_.predict(model.history_.pairs))


def expected_similarities(model):
    z = residuals(model)
    rated = np.isfinite(z).astype(float)
    z = np.nan_to_num(np.tanh(1.5 * z) + 0.15 if model.similarity == "agreement" else z)
    common = rated.T @ rated
    squares = (z**2).T @ (rated if "pearson" in model.similarity else np.ones_like(rated))
    cosines = z.T @ z / np.sqrt(squares * squares.T + 1e-12)
    if model.similarity == "shrunk_pearson":
        cosines *= (common - 1) / (common - 1 + model.shrinkage)
    np.fill_diagonal(cosines, 0)
    return np.where(common > 1, np.maximum(cosines, 0), 0)


@pytest.mark.parametrize("ratings", [TRAIN, SPARSE], ids=["dense", "sparse"])
@pytest.mark.parametrize("kind", [ItemKNN, UserKNN])
@pytest.mark.parametrize("name", ["agreement", "cosine", "pearson", "shrunk_pearson"])
def test_similarities_match_their_formula(ratings, kind, name):
    model = kind(similarity=name, max_links=1000).fit(ratings)
    np.testing.assert_allclose(
        model.lists_.matrix().toarray() / 255, np.sqrt(expected_similarities(model)), atol=0.003
    )


def test_pruning_keeps_the_most_similar_in_order():
    full, pruned = (ItemKNN(max_links=n).fit(TRAIN).lists_.matrix() for n in (1000, 5))
    best = -np.sort(-full.toarray().astype(int))[:, :5]
    np.testing.assert_array_equal(pruned.data, best[best > 0])


@pytest.mark.parametrize("kind", [ItemKNN, UserKNN])
@pytest.mark.parametrize("boost", [0, 5])
def test_prediction_averages_the_heaviest_of_the_querys_own_ratings(kind, boost):
    scales = np.array([3600.0, 3e6])
    model = kind(n_neighbors=4, time_boost=boost, time_scales=list(scales)).fit(TRAIN)
    z, times, forecast = residuals(model), dense(model, TRAIN.times), model.forecast(TEST.pairs)
    corrections = forecast.values - model.baseline_.predict(TEST.pairs)
    owners, targets = (TEST.items, TEST.users) if model.compares_users else (TEST.users, TEST.items)
    for row in range(0, len(TEST), 7):
        links = slice(*model.lists_.indptr[targets[row] : targets[row] + 2])
        rated = np.isfinite(z[owners[row], model.lists_.indices[links]])
        codes, alike = (
            model.lists_.indices[links][rated],
            SIMILARITY_OF_LEVEL[model.lists_.data[links][rated]],
        )
        gaps = np.abs(times[owners[row], codes] - TEST.times[row])
        weights = alike**model.power * (1 + boost * (1 / (1 + gaps[:, None] / scales)).mean(axis=1))
        top = np.argsort(-weights, kind="stable")[:4]
        weights, values = weights[top], z[owners[row], codes[top]]
        assert corrections[row] == pytest.approx(weights @ values / (weights.sum() + model.reg), abs=1e-4)
        expected = weights.sum(), np.sqrt(np.cov(values, aweights=weights, ddof=0)), alike[top].max()
        assert [signal[row] for signal in forecast.signals.values()] == pytest.approx(expected, abs=1e-3)


def test_time_is_neutral_for_undated_and_remote_queries():
    timed, timeless = ItemKNN().fit(TRAIN), ItemKNN(time_boost=0).fit(TRAIN)
    np.testing.assert_array_equal(timed.predict(TEST.pairs.undated()), timeless.predict(TEST.pairs))
    remote = replace(TEST, times=TEST.times + 10**10)
    assert rmse(timed, remote) == pytest.approx(rmse(timeless, TEST), abs=1e-3)


def test_undated_ratings_are_never_close_in_time():
    undated = Ratings.build(TRAIN.pairs.undated(), TRAIN.values, TRAIN.n_users, TRAIN.n_items)
    model = ItemKNN().fit(undated)
    for time in 0, START, NO_TIME + 1:
        pairs = replace(TEST.pairs, times=np.full(len(TEST), time))
        np.testing.assert_allclose(model.predict(pairs), model.predict(pairs.undated()), atol=1e-6)


def test_a_known_pair_with_no_neighbour_is_not_covered():
    ratings = Ratings.build(Pairs.of([1, 1, 2, 2, 3], [1, 2, 1, 2, 3]), [1, 1, -1, -1, 0], 4, 4)
    model, pairs = ItemKNN().fit(ratings), Pairs.of([1, 1], [2, 3])
    assert model.forecast(pairs).covered.tolist() == [True, False]
    assert model.predict(pairs)[1] == model.baseline_.predict(pairs)[1]


@pytest.mark.parametrize("counts", [[100_000] + [20] * 5000, [18_000] * 100])
def test_long_lists_are_cut_to_a_linear_cost(counts):
    counts = np.array(counts)
    links = link_counts(counts)
    assert links @ counts == pytest.approx(5e8 + 600 * counts.sum(), rel=0.01)
    np.testing.assert_array_equal(links[counts < 1000], counts[counts < 1000])


def test_cut_lists_still_find_good_neighbours(monkeypatch):
    monkeypatch.setattr(similarity, "_FREE_PRODUCTS", 0)
    monkeypatch.setattr(similarity, "_PRODUCTS_PER_RATING", 45)
    assert link_counts(TRAIN.item_counts).max() == 45 < TRAIN.item_counts[1]
    assert rmse(UserKNN().fit(TRAIN), TEST) < 0.73


@pytest.mark.parametrize("kind", [ItemKNN, UserKNN])
def test_threads_do_not_change_a_result_of_several_blocks(kind):
    train, test = hold_out(planted_ratings(n_users=600, n_items=300))
    results = []
    for n_threads in 1, 3:
        with thread_budget(n_threads):
            results.append(kind().fit(train).predict(test.pairs))
    np.testing.assert_array_equal(*results)

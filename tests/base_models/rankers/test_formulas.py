"""Each ranker beside its formula in plain numpy."""

from dataclasses import replace

import numpy as np
import pytest
from planted_events import planted_events

from base_models import (
    EASE,
    Follows,
    GraphFilter,
    ImplicitALS,
    Likely,
    LowPassSVD,
    NextItemRidge,
    Popularity,
    RandomWalk,
)

EVENTS = planted_events()
EVENTS = replace(EVENTS, counts=np.ones_like(EVENTS.counts))
HISTORIES = EVENTS.histories()
X = HISTORIES.matrix().toarray().astype(float)
N_U, N_I = np.maximum(X.sum(axis=1), 1)[:, None], np.maximum(X.sum(axis=0), 1)
IDENTITY = np.eye(EVENTS.n_items)


def assert_scores(ranker, expected, tolerance=1e-4):
    scores = ranker.fit(EVENTS).score(HISTORIES)
    np.testing.assert_allclose(scores, expected, atol=tolerance * np.abs(expected).max())


def off_diagonal(weights):
    return weights * (1 - IDENTITY)


def transitions(half_life=1, n_steps=6):
    """A, Y and each user's a."""
    before, own, last = [], [], []
    for items in np.split(EVENTS.items, HISTORIES.starts[1:-1]):
        for end in range(len(items) + 1):
            row = np.zeros(EVENTS.n_items)
            for steps, item in enumerate(items[:end][::-1][:n_steps]):
                row[item] = 0.5 ** (steps / half_life)
            (last if end == len(items) else before).append(row)
        own += list(IDENTITY[items])
    return np.array(before), np.array(own), np.array(last)


def test_popularity_counts_hits_and_favours_the_newest():
    hits = np.bincount(EVENTS.items, ~(EVENTS.values < 4), EVENTS.n_items)
    assert_scores(Popularity(), np.tile(hits / hits.sum(), (len(X), 1)))
    ages = (EVENTS.times[None, :] > EVENTS.times[:, None]).mean(axis=1)
    recent = np.bincount(EVENTS.items, ~(EVENTS.values < 4) * 0.5 ** (ages / 0.1), EVENTS.n_items)
    assert_scores(Popularity(half_life=0.1), np.tile(recent / recent.sum(), (len(X), 1)))


def test_random_walk():
    assert_scores(RandomWalk(), X @ off_diagonal((X / N_I**0.7).T @ (X / N_U / N_I**0.3)))
    assert np.diff(RandomWalk(n_neighbours=3).fit(EVENTS).weights_.indptr).max() == 3


@pytest.mark.parametrize("max_items", [4096, 121])
def test_ease(max_items):
    """The groups of items share no user, so clusters that hold whole groups lose nothing."""
    weights = N_U**-0.4 / np.average(N_U[:, 0] ** -0.4, weights=X.sum(axis=1))
    inverse = np.linalg.inv(X.T @ (weights * X) + 50 * IDENTITY)
    assert_scores(EASE(reg=50, max_items=max_items), X @ off_diagonal(-inverse / inverse.diagonal()))


def test_low_pass_svd():
    basis = np.linalg.svd(X / np.sqrt(N_U * N_I), full_matrices=False)[2][:6]
    assert_scores(LowPassSVD(n_factors=6), X / N_I**0.5 @ basis.T @ basis * N_I**0.5, 0.01)


def test_graph_filter():
    graph = X / N_U**0.3 / N_I**0.4
    strengths, basis = (part[..., -6:] for part in np.linalg.eigh(graph.T @ graph))
    excess = strengths - strengths[0] * (strengths / strengths[0]) ** 0.3
    weights = off_diagonal(graph.T @ graph) - basis * excess @ basis.T
    assert_scores(GraphFilter(n_factors=6), X / N_I**0.27 @ weights * N_I**0.27, 0.01)


def test_implicit_als_reaches_the_optimum_of_exact_solves():
    def solve(seen, other):
        grams = np.einsum("ui,ik,il->ukl", 1 + 3 * seen, other, other) + 5 * np.eye(6)
        return np.linalg.solve(grams, (4 * seen @ other)[:, :, None])[:, :, 0]

    items = np.eye(6)[np.arange(-1, EVENTS.n_items - 1) // 20 % 6]
    for _ in range(10):
        items = solve(X.T, solve(X, items))
    assert_scores(ImplicitALS(n_factors=6, n_epochs=40, confidence=3, reg=5), solve(X, items) @ items.T, 0.02)


def test_follows():
    before, own, last = transitions(2, 3)
    assert_scores(
        Follows(half_life=2, n_steps=3), last @ off_diagonal((before / N_I**0.5).T @ own / N_I**0.3)
    )


@pytest.mark.parametrize("max_items", [4096, 121])
def test_next_item_ridge(max_items):
    before, own, last = transitions()
    weights = np.linalg.solve(before.T @ before + 9 * IDENTITY, before.T @ own)
    assert_scores(NextItemRidge(reg=9, max_items=max_items), last @ off_diagonal(weights))


@pytest.mark.parametrize("ranker", [EASE(), RandomWalk()], ids=["dense", "sparse"])
def test_signals_weigh_the_history_in_other_ways(ranker):
    items = np.tile(np.arange(1, 30, 4, dtype=np.int32), (len(X), 1))
    signals = ranker.fit(EVENTS).signals(HISTORIES, items)
    weights = (IDENTITY @ ranker.weights_)[:, items[0]]
    np.testing.assert_allclose(signals["liked"], HISTORIES.matrix(~(EVENTS.values < 4)) @ weights, atol=1e-5)
    np.testing.assert_allclose(signals["largest"], (X[:, :, None] * weights).max(axis=1), atol=1e-5)


def test_likely_predicts_the_planted_ratings():
    items = np.tile(np.arange(1, 121, dtype=np.int32), (len(X), 1))
    ratings = Likely().fit(EVENTS).signals(HISTORIES, items)["rating"]
    assert ratings[:, ::2].mean() > ratings[:, 1::2].mean() + 0.5

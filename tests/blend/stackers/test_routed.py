from dataclasses import replace

import numpy as np
import pytest
from held_out import planted

from base_models import NO_TIME, Pairs, Ratings
from blend.ensemble.inputs import label_queries
from blend.stackers import Linear, OutOfFold, Routed
from blend.stackers.leaderboard import build_leaderboard
from blend.stackers.out_of_fold import Kind, Status


def rows(kind, shift, status=Status.OK, probe=False, n=1000):
    """Rows of one kind whose targets are `shift` above what the models predict."""
    oof = planted(n, seed=int(10 * shift))
    return replace(
        oof,
        targets=oof.targets + shift,
        kinds=np.full(n, kind, np.int8),
        statuses=np.full(n, status, np.int8),
        probe=np.full(n, probe),
    )


def learned_shift(stacker, kind, status=Status.OK):
    queries = rows(kind, 0, status)
    return round(float(np.mean(stacker.predict(queries) - queries.targets)))


def fit(*parts, **settings):
    return Routed(stacker=Linear(), **settings).fit(OutOfFold.concatenate(parts))


def test_queries_are_labelled_by_their_date_and_ids():
    history = Ratings.build(Pairs.of([1, 1, 2], [1, 2, 1], [10, 20, 50]), [1, 2, 3], 4, 4)
    queries = Pairs.of([1, 1, 1, 1, 3, 0], [1, 2, 3, 0, 1, 3], [NO_TIME, 19, 20, 51, 5, 60])
    kinds, statuses = label_queries(queries, history, (10, 50))
    assert kinds.tolist() == [
        Kind.UNDATED,
        Kind.BACKDATED,
        Kind.LATEST,
        Kind.FUTURE,
        Kind.LATEST,
        Kind.FUTURE,
    ]
    assert statuses.tolist() == [0, 0, 2, 2, 1, 3]


@pytest.mark.parametrize(
    "parts, shifts",
    [
        ([(Kind.BACKDATED, 1, True), (Kind.UNDATED, 2, False)], [2, 1, 1, 1]),
        ([(Kind.LATEST, 1, True), (Kind.UNDATED, 2, False), (Kind.BACKDATED, 3, False)], [2, 3, 1, 1]),
        ([(Kind.FUTURE, 1, True), (Kind.BACKDATED, 3, False), (Kind.LATEST, 3, False)], [1, 3, 3, 1]),
        ([(Kind.UNDATED, 1, True)], [1, 1, 1, 1]),
    ],
    ids=["random", "latest", "future", "no dates"],
)
def test_each_kind_is_served_from_the_rows_most_like_it(parts, shifts):
    stacker = fit(*(rows(kind, shift, probe=probe) for kind, shift, probe in parts))
    assert [learned_shift(stacker, kind) for kind in Kind] == shifts


def test_newcomers_learn_from_hidden_users_and_not_from_those_who_rated_once():
    once = rows(Kind.LATEST, 5, Status.UNKNOWN_USER, probe=True)
    undated_once = replace(rows(Kind.UNDATED, 6, Status.UNKNOWN_USER), users=np.ones(1000, np.int32))
    hidden = replace(rows(Kind.UNDATED, 2, Status.UNKNOWN_USER), users=np.zeros(1000, np.int32))
    stacker = fit(once, undated_once, hidden)
    assert learned_shift(stacker, Kind.UNDATED, Status.UNKNOWN_USER) == 4
    assert learned_shift(stacker, Kind.LATEST, Status.UNKNOWN_USER) == 5
    assert learned_shift(stacker, Kind.FUTURE, Status.UNKNOWN_USER) == 2


@pytest.mark.parametrize("fallbacks, column", [([], None), (["c"], 2)])
def test_a_status_that_was_hardly_held_out_gets_one_model(fallbacks, column):
    usual, rare = (
        rows(Kind.LATEST, 1, probe=True),
        rows(Kind.LATEST, 1, Status.UNKNOWN_ITEM, probe=True, n=50),
    )
    both = OutOfFold.concatenate([usual, rare])
    best = column or np.square(both.predictions.T - both.targets).sum(axis=1).argmin()
    np.testing.assert_array_equal(fit(both, fallbacks=fallbacks).predict(rare), rare.predictions[:, best])


def test_the_leaderboard_measures_what_is_served():
    rare = rows(Kind.LATEST, 9, Status.UNKNOWN_ITEM, probe=True, n=50)
    oof = OutOfFold.concatenate([rows(Kind.LATEST, 3, probe=True), rare, rows(Kind.UNDATED, 1)])
    stacker = Routed(stacker=Linear())
    board = build_leaderboard(oof, stacker.fit_routes(oof), [], lambda values: values, {})
    served, losses = board.filter(role="stacker").row(0, named=True), oof.losses(stacker.predict(oof))
    assert served["rmse"] == pytest.approx(losses[oof.probe].mean() ** 0.5, rel=0.02)
    assert served["rmse_undated"] == pytest.approx(losses[~oof.probe].mean() ** 0.5, rel=0.02)

from dataclasses import replace

import numpy as np
import pytest
from planted_events import hold_out_newest, ndcg, planted_events, undated
from scipy.sparse import csr_array

from base_models import EASE, UNKNOWN, Events, Follows, Pairs, Popularity
from base_models.core import BlendError, flatten, restore, thread_budget
from blend.ensemble import ListEnsemble
from blend.progress import Progress
from blend.runners import LocalRunner
from blend.stackers import Softmax
from blend.stackers.lists import lambdarank
from blend.storage.cache import JobCache, fingerprint
from blend.training.lists import default_rankers, list_memory, list_seconds, train_lists
from blend.training.lists.held_out import FittedFold, draw_candidates
from blend.training.lists.judging import split_users
from blend.training.lists.queries import ask, make_queries
from blend.training.recipe import Recipe

TRAIN, TEST = hold_out_newest(planted_events())
USERS = np.arange(TRAIN.n_users)
LIGHT = {"rankers": [EASE(), Follows()], "list_stackers": [Softmax()]}


class Listener(Progress):
    def __init__(self):
        object.__setattr__(self, "said", [])

    def say(self, message):
        self.said.append(message)


def train(events=TRAIN, n_jobs=1, cache=None, progress=None, **settings):
    with thread_budget(n_jobs):
        cache, progress = cache or JobCache(max_bytes=0), progress or Progress()
        return train_lists(events, Recipe(**settings), 0, LocalRunner(), cache, progress)


@pytest.fixture(scope="module")
def trained():
    return train(validation="next")


@pytest.fixture(scope="module", params=["stack", "ranker"])
def ensemble(request, trained):
    return trained[0] if request.param == "stack" else ListEnsemble(events=TRAIN, rankers=[EASE().fit(TRAIN)])


def test_the_stack_beats_its_rankers(trained):
    ensemble, validation = trained
    names = [entry["name"] for entry in validation.entries]
    assert {"Likely", "softmax", "listnet", "lambdarank"} < set(names)
    assert names[0] == validation.served == ensemble.stacker.label
    assert validation.served_ndcg.mean() == pytest.approx(validation.entries[0]["ndcg"])
    assert validation.candidate_recall >= validation.entries[0]["recall"]
    alone = [ndcg(ListEnsemble(events=TRAIN, rankers=[ranker]), TEST) for ranker in ensemble.rankers]
    assert ndcg(ensemble, TEST) > max(alone) - 0.01


def test_what_was_trained_survives_saving(trained):
    ensemble, validation = restore(flatten(trained, {"events": TRAIN}), {"events": TRAIN})
    assert validation.entries == trained[1].entries
    np.testing.assert_array_equal(ensemble.top(USERS, 5).scores, trained[0].top(USERS, 5).scores)


@pytest.mark.parametrize("scheme", ["random", "latest", "next", "future"])
def test_a_held_out_event_changes_neither_its_candidates_nor_their_features(scheme):
    fold = make_queries(TRAIN, Recipe(validation=scheme), 0)[0][0]
    rows = fold.held[TRAIN.values[fold.held] == 5]
    row = rows[TRAIN.histories().steps_back[rows].argmin()]
    user, parts = TRAIN.users[row], USERS % 3

    def own_rows(events):
        rankers = [ranker.fit(events.subset(fold.fit)) for ranker in default_rankers(events)]
        queries = ask(events, fold, scheme == "next", 10_000, np.random.default_rng(0))
        held = draw_candidates([FittedFold(0, rankers, queries)], parts, [np.arange(2)] * 2)[0]
        own = (held.users == user) & held.final
        assert own.any()
        return held.items[own], held.features[own], held.hits[own]

    changed = {name: getattr(TRAIN, name).copy() for name in ("items", "values", "times", "counts")}
    changed["items"][row] = (TRAIN.items[row] + 60) % 120 + 1
    changed["values"][row], changed["counts"][row] = 4, 9
    changed["times"][row] += 1
    (items, features, hits), other = own_rows(TRAIN), own_rows(replace(TRAIN, **changed))
    np.testing.assert_array_equal(other[0], items)
    np.testing.assert_array_equal(other[1], features)
    assert (other[2] != hits).any()


def test_stackers_are_judged_on_other_users_and_periods():
    folds, queries = make_queries(TRAIN, Recipe(validation="future"), 0)
    fitted = [FittedFold(n, [Popularity().fit(TRAIN.subset(folds[n].fit))], queries[n]) for n in range(3)]
    held = draw_candidates(fitted, USERS % 3, [[], []])[0]
    for fit, judged in split_users(held, held.users % 3, by_period=True):
        assert not np.isin(held.users[judged], held.users[fit]).any()
        assert not np.isin(held.folds[judged], held.folds[fit]).any()


def test_next_judges_only_the_newest_event():
    queries = make_queries(TRAIN, Recipe(validation="next"), 0)[1][0]
    final = np.flatnonzero(queries.final)
    assert 0 < len(final) < len(queries)
    newest = TRAIN.items[TRAIN.by_user.starts[queries.users[final] + 1] - 1]
    np.testing.assert_array_equal(queries.wanted[final].indices, newest)
    np.testing.assert_array_equal(
        queries.histories(final).lengths, TRAIN.user_counts[queries.users[final]] - 1
    )


def test_next_holds_out_the_newest_rating_too():
    ratings = TRAIN.ratings()
    fold = Recipe(validation="next").folds(ratings, 0)[0]
    np.testing.assert_array_equal(fold.held, ratings.by_user.starts[ratings.users[fold.held] + 1] - 1)


def test_threads_and_the_cache_do_not_change_the_result(tmp_path):
    cache, progress = JobCache(tmp_path), Listener()
    results = [train(n_jobs=n_jobs, cache=cache, progress=progress, **LIGHT)[0] for n_jobs in (3, 1)]
    assert fingerprint(results[0]) == fingerprint(results[1]) == fingerprint(train(**LIGHT)[0])
    assert any("found in the cache" in message for message in progress.said)


@pytest.mark.parametrize("scheme", ["random", "latest", "next", "future"])
@pytest.mark.parametrize("n_users", [1, 5, 20])
def test_twenty_events_are_enough(scheme, n_users):
    pairs = Pairs.of(np.arange(20) % n_users + 1, np.arange(20) % (20 if n_users == 1 else 7) + 1, range(20))
    ensemble, _ = train(Events.build(pairs, np.arange(20) % 5, 21, 21), validation=scheme)
    assert ensemble.top(np.array([UNKNOWN]), 5).items.all()


def test_trains_when_nothing_held_out_is_a_hit():
    values = np.ones(len(TRAIN), np.float32)
    values[0] = 5
    ensemble, validation = train(replace(TRAIN, values=values), validation="next")
    assert (ensemble.stacker, len(validation.users), validation.entries[0]["ndcg"]) == (None, 0, 0)
    assert ensemble.top(USERS, 5).items.all()


def test_undated_events_leave_out_the_rankers_that_need_order():
    progress = Listener()
    validation = train(undated(TRAIN), progress=progress, **LIGHT)[1]
    assert {entry["name"] for entry in validation.entries} == {"EASE", "softmax"}
    assert "Leaving out Follows" in progress.said[0]
    with pytest.raises(BlendError, match="no order in time"):
        train(undated(TRAIN), rankers=[Follows()])


def test_a_rival_is_judged_but_not_stacked():
    ensemble, validation = train(**LIGHT | {"rankers": [EASE(), Follows(), Popularity(stacked=False)]})
    assert "Popularity" not in ensemble.ranker_names
    assert not next(entry["used"] for entry in validation.entries if entry["name"] == "Popularity")


def test_goes_on_without_trees(monkeypatch):
    monkeypatch.setattr(lambdarank, "missing_trees", lambda: "Install it.")
    progress = Listener()
    validation = train(progress=progress, rankers=[EASE()])[1]
    assert progress.said[0] == "Leaving out lambdarank. Install it."
    assert {entry["name"] for entry in validation.entries} == {"EASE", "softmax", "listnet"}


def test_recipes_name_rankers_and_state_their_cost():
    recipe = Recipe.from_dict({"rankers": ["EASE", {"kind": "EASE", "reg": 3}], "list_stackers": ["softmax"]})
    assert [ranker.label for ranker in Recipe.from_dict(recipe.to_dict()).named_apart().rankers] == [
        "EASE",
        "EASE-2",
    ]
    assert min(list_seconds(recipe, TRAIN), list_memory(recipe, TRAIN)) > 0


@pytest.mark.parametrize("n", [1, 10, 115, 10**9])
@pytest.mark.parametrize("share", [0, 0.05, 1])
def test_lists_are_full_and_hold_only_what_is_allowed(ensemble, n, share):
    rng, users = np.random.default_rng(0), np.array([3, UNKNOWN, 401, 9999, 77])
    eligible, (allow, deny) = rng.random(122) < share, rng.random((2, 5, 122)) < [[[0.9]], [[0.1]]]
    allowed = eligible & allow & ~deny & (TRAIN.histories(users % 9999).matrix().toarray() == 0)
    top = ensemble.top(users, n, eligible, csr_array(allow), csr_array(deny))
    for items, scores, own in zip(*top, allowed, strict=True):
        listed = items[items != UNKNOWN]
        assert len(set(listed)) == len(listed) == min(n, own[1:].sum())
        assert own[listed].all()
        assert (np.diff(scores[: len(listed)]) <= 0).all()


def test_a_list_ignores_the_other_users_and_the_code(ensemble):
    everyone, few = ensemble.top(USERS, 10), np.array([200, 5])
    for top in ensemble.top(few, 10), ensemble.top(TRAIN.histories(few), 10):
        np.testing.assert_array_equal(top.items, everyone.items[few])
        np.testing.assert_array_equal(top.scores, everyone.scores[few])


def test_an_update_serves_newcomers_and_leaves_the_original(ensemble):
    before, own = fingerprint(ensemble), TRAIN.subset(TRAIN.users == 1)
    pairs = Pairs.of([402] * len(own) + [2], [*own.items, 122], [*own.times, own.times[-1]])
    updated = ensemble.updated(Events.build(pairs, [*own.values, 5], 403, 123))
    assert (updated.top(np.array([402]), 3).items <= 20).all()
    assert updated.top(np.array([1]), 3, np.arange(123) == 122).items.tolist() == [[122]]
    assert fingerprint(ensemble) == before

"""What every ranker must do."""

import json

import numpy as np
import pytest
from planted_events import hold_out_newest, ndcg, planted_events, undated

import base_models
from base_models import Events, Pairs, Ranker
from base_models.core import BlendError, State, flatten, restore, thread_budget
from blend.ensemble import ListEnsemble

TRAIN, TEST = hold_out_newest(planted_events())
USERS = np.arange(TRAIN.n_users)
ITEMS = np.random.default_rng(0).random((len(USERS), TRAIN.n_items)).argsort()[:, :7].astype(np.int32)

# Each with the least nDCG that it must reach. Lists at random get 0.04.
RANKERS = [
    (base_models.Popularity(), 0.03),
    (base_models.Popularity(name="Trending", half_life=0.2), 0.03),
    (base_models.RandomWalk(), 0.3),
    (base_models.GraphFilter(n_factors=8), 0.3),
    (base_models.EASE(), 0.3),
    (base_models.EASE(name="ClusteredEASE", max_items=40), 0.3),
    (base_models.LowPassSVD(n_factors=6), 0.3),
    (base_models.ImplicitALS(n_factors=8), 0.3),
    (base_models.Follows(), 0.5),
    (base_models.NextItemRidge(), 0.5),
    (base_models.NextItemRidge(name="ClusteredRidge", max_items=40), 0.5),
    (base_models.Likely(), 0.25),
    (base_models.ItemAttributes(), 0.25),
    (base_models.UserAttributes(), 0.25),
]


@pytest.fixture(scope="module", params=[ranker for ranker, _ in RANKERS], ids=lambda ranker: ranker.label)
def fitted(request):
    return request.param.unfitted().fit(TRAIN)


def outputs(ranker, users=USERS):
    histories = TRAIN.histories(users)
    return np.hstack([ranker.score(histories), *ranker.signals(histories, ITEMS[users]).values()])


def test_every_ranker_is_in_the_suite():
    exported = {
        name for name in base_models.__all__ if Ranker in getattr(getattr(base_models, name), "__mro__", [])
    }
    assert exported - {ranker.kind for ranker, _ in RANKERS} == {"Ranker"}


def test_finds_planted_events(fitted):
    least = {ranker.label: least for ranker, least in RANKERS}[fitted.label]
    assert ndcg(ListEnsemble(events=TRAIN, rankers=[fitted]), TEST) > least


@pytest.mark.parametrize("users", [[0], [7], [9, 0, 300, 9], []])
def test_a_history_ignores_the_others(fitted, users):
    np.testing.assert_array_equal(outputs(fitted, np.array(users, int)), outputs(fitted)[users])


def test_threads_do_not_change_the_result(fitted):
    with thread_budget(3):
        np.testing.assert_array_equal(outputs(fitted.unfitted().fit(TRAIN)), outputs(fitted))


def test_restored_state_scores_the_same_and_has_no_row_per_user(fitted):
    tree, arrays = flatten(fitted, {"events": TRAIN})
    copy = restore(State(json.loads(json.dumps(tree)), [array.copy() for array in arrays]), {"events": TRAIN})
    np.testing.assert_array_equal(outputs(copy), outputs(fitted))
    assert not any(TRAIN.n_users in array.shape for array in arrays)


@pytest.mark.parametrize("users, items", [([1], [1]), ([1, 1, 1], [1, 2, 3]), ([1, 2, 3], [1, 1, 1])])
@pytest.mark.parametrize("value", [np.nan, 3])
def test_fits_tiny_constant_data(fitted, users, items, value):
    events = Events.build(Pairs.of(users, items, range(len(users))), np.full(len(users), value), 4, 60)
    ranker = fitted.unfitted().fit(events)
    assert ranker.score(events.histories()).shape == (4, 60)
    ranker.signals(events.histories(), np.ones((4, 1), np.int32))


def test_fits_undated_events(fitted):
    outputs(fitted.unfitted().fit(undated(TRAIN)))


def test_update_takes_new_codes_and_leaves_the_original(fitted):
    before, user, item = outputs(fitted), TRAIN.n_users, TRAIN.n_items
    events = TRAIN.merged(Events.build(Pairs.of([user, user], [1, item]), [5, np.nan], user + 1, item + 1))
    updated, history = fitted.update(events), events.histories(np.array([user]))
    assert updated.score(history).shape == (1, item + 1)
    updated.signals(history, np.array([[item, 2]], np.int32))
    assert updated.n_items_ == (item if fitted.slow_to_fit else item + 1)
    np.testing.assert_array_equal(outputs(fitted), before)


def test_update_refits_once_a_new_item_is_established():
    fans = np.arange(1, TRAIN.n_users - 1, 6)
    new = Events.build(Pairs.of(fans[1:], fans[1:] * 0 + 122), fans[1:] * np.nan, TRAIN.n_users, 123)
    events = TRAIN.merged(new)
    updated = ListEnsemble(events=events, rankers=[base_models.EASE().fit(TRAIN).update(events)])
    assert 122 in updated.top(fans[:1], 3).items


def test_states_a_cost(fitted):
    assert min(fitted.cost(TRAIN)) > 0


@pytest.mark.parametrize("scores, message", [(np.zeros(3), "shape"), (np.nan, "not finite")])
def test_faulty_scores_are_named(scores, message):
    class Faulty(Ranker):
        def _fit(self, events):
            pass

        def _score(self, histories):
            return scores

    with pytest.raises(BlendError, match=f"Faulty gave scores.*{message}"):
        Faulty().fit(TRAIN).score(TRAIN.histories())

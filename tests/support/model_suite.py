"""What every model must do. A model's test class inherits `ModelSuite` and sets `model` and `max_rmse`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from planted import START, hold_out, planted_ratings, rmse

from base_models import NO_TIME, UNKNOWN, Pairs, Ratings
from base_models.core.state import State, flatten, restore
from base_models.core.threads import thread_budget

TRAIN, TEST = hold_out(planted_ratings(levels=5))


class ModelSuite:
    model = None
    max_rmse = None

    @pytest.fixture(scope="class")
    @classmethod
    def fitted(cls):
        return cls.model.unfitted().fit(TRAIN)

    def test_learns_planted_ratings(self, fitted):
        assert rmse(fitted, TEST) < self.max_rmse

    def test_unrated_codes_share_the_cold_path(self, fitted):
        user, item = TRAIN.n_users - 1, TRAIN.n_items - 1
        unrated = fitted.forecast(Pairs.of([user, 1, user], [1, item, item], [START] * 3))
        unknown = fitted.predict(Pairs.of([UNKNOWN, 1, UNKNOWN], [1, UNKNOWN, UNKNOWN], [START] * 3))
        np.testing.assert_array_equal(unrated.values, unknown)
        assert not unrated.covered.any()
        assert all(np.isfinite(signal).all() for signal in unrated.signals.values())

    def test_no_pairs_give_no_predictions(self, fitted):
        assert fitted.predict(Pairs.of([], [])).shape == (0,)

    def test_a_prediction_ignores_the_other_rows(self, fitted):
        rows = np.random.default_rng(0).permutation(len(TEST))[:37]
        np.testing.assert_array_equal(fitted.predict(TEST.pairs.take(rows)), fitted.predict(TEST.pairs)[rows])

    @pytest.mark.parametrize("time", [NO_TIME, 0, START + 100 * 365 * 86_400])
    def test_undated_and_distant_queries_stay_accurate(self, fitted, time):
        assert rmse(fitted, replace(TEST, times=np.full(len(TEST), time))) < self.max_rmse + 0.05

    @pytest.mark.parametrize("share", [0.3, 1.0])
    def test_fits_ratings_that_lack_dates(self, fitted, share):
        times = np.where(np.random.default_rng(0).random(len(TRAIN)) < share, NO_TIME, TRAIN.times)
        ratings = Ratings.build(replace(TRAIN.pairs, times=times), TRAIN.values, TRAIN.n_users, TRAIN.n_items)
        model = self.model.unfitted().fit(ratings)
        assert rmse(model, TEST) < self.max_rmse + 0.05
        assert list(model.forecast(TEST.pairs).signals) == list(fitted.forecast(TEST.pairs).signals)

    @pytest.mark.parametrize("users, items", [([1], [1]), ([1, 1, 1], [1, 2, 3]), ([1, 2, 3], [1, 1, 1])])
    def test_fits_tiny_constant_data(self, users, items):
        ratings = Ratings.build(Pairs.of(users, items, [START] * len(users)), np.zeros(len(users)), 4, 4)
        assert np.abs(self.model.unfitted().fit(ratings).predict(Pairs.of([1, 0, 3], [1, 2, 0]))).max() < 1

    @pytest.mark.parametrize("n_threads", [1, 3])
    def test_threads_do_not_change_the_result(self, fitted, n_threads):
        with thread_budget(n_threads):
            again = self.model.unfitted().fit(TRAIN).predict(TEST.pairs)
        np.testing.assert_array_equal(again, fitted.predict(TEST.pairs))

    def test_restored_state_predicts_the_same(self, fitted):
        tree, arrays = flatten(fitted, {"history": TRAIN})
        copy = restore(State(json.loads(json.dumps(tree)), [a.copy() for a in arrays]), {"history": TRAIN})
        np.testing.assert_array_equal(copy.predict(TEST.pairs), fitted.predict(TEST.pairs))

    @pytest.mark.parametrize("side", ["users", "items"])
    def test_update_learns_newcomers_and_leaves_the_original(self, fitted, side):
        first_new = int(0.9 * getattr(TRAIN, f"n_{side}"))
        fresh = getattr(TRAIN, side) >= first_new
        old = self.model.unfitted().fit(replace(TRAIN.subset(~fresh), **{f"n_{side}": first_new}))
        theirs = getattr(TEST, side) >= first_new
        before = old.predict(TEST.pairs.take(~theirs))
        updated = old.update(TRAIN, fresh)
        np.testing.assert_array_equal(old.predict(TEST.pairs.take(~theirs)), before)
        assert rmse(updated, TEST.subset(theirs)) < rmse(fitted, TEST.subset(theirs)) + 0.08
        assert rmse(updated, TEST.subset(~theirs)) < rmse(old, TEST.subset(~theirs)) + 0.01

    def test_an_update_may_bring_only_codes(self, fitted):
        grown = replace(TRAIN, n_users=TRAIN.n_users + 1, n_items=TRAIN.n_items + 1)
        updated = fitted.update(grown, np.zeros(len(TRAIN), bool))
        assert rmse(updated, TEST) == pytest.approx(rmse(fitted, TEST), abs=0.01)
        assert np.isfinite(updated.predict(Pairs.of([TRAIN.n_users], [TRAIN.n_items]))).all()

    def test_keeping_some_users_changes_none_of_their_predictions(self, fitted):
        users = np.flatnonzero(np.arange(TRAIN.n_users) % 40 != 7).astype(np.int32)
        kept, test = fitted.for_users(users, TRAIN.of_users(users)), TEST.of_users(users)
        moves = kept.predict(test.pairs) - fitted.predict(replace(test.pairs, users=users[test.users]))
        assert np.abs(moves).mean() < (
            1e-6 if fitted.updates_users_alone else 0.03 if fitted.separates_users else 0.2
        )
        shapes = [
            array.shape for array in flatten(kept, {"history": kept.history_}, allow_pickle=True).arrays
        ]
        assert not any({TRAIN.n_users, TRAIN.n_users + 1, len(TRAIN)} & set(shape) for shape in shapes)

    def test_an_excerpt_learns_each_user_alone_and_leaves_the_original(self, fitted):
        if not fitted.updates_users_alone:
            pytest.skip("needs the other users")
        first_new = int(0.9 * TRAIN.n_users)
        known = replace(TRAIN.subset(TRAIN.users < first_new), n_users=first_new)
        old = self.model.unfitted().fit(known)
        state = [array.copy() for array in flatten(old).arrays]

        def learn(users):
            codes = np.where(users < first_new, users, UNKNOWN).astype(np.int32)
            excerpt = replace(TRAIN.of_users(users), whole=known)
            blank = old.for_users(codes, replace(known.of_users(codes), whole=known))
            return blank.update(excerpt, codes[excerpt.users] == UNKNOWN), TEST.of_users(users)

        everyone = np.r_[UNKNOWN, 5, first_new : TRAIN.n_users]
        (together, test), (alone, own_test) = learn(everyone), learn(everyone[[0, 3]])
        assert rmse(together, test) < rmse(fitted, replace(test, users=everyone[test.users])) + 0.08
        predictions = together.predict(test.pairs)
        np.testing.assert_allclose(alone.predict(own_test.pairs), predictions[test.users == 3], atol=1e-3)
        member = old.predict(TEST.pairs.take(TEST.users == 5))
        np.testing.assert_allclose(predictions[test.users == 1], member, atol=1e-3)
        for now, was in zip(flatten(old).arrays, state, strict=True):
            np.testing.assert_array_equal(now, was)

    def test_factors_approximate_undated_predictions(self, fitted):
        if fitted.factors() is None:
            pytest.skip("not a factor model")
        users, items = fitted.factors()
        assert (len(users), len(items)) == (TRAIN.n_users, TRAIN.n_items)
        products = (users[TEST.users] * items[TEST.items]).sum(axis=1)
        assert np.abs(products - fitted.predict(TEST.pairs.undated())).mean() < 0.15

    def test_states_a_cost(self):
        assert min(self.model.cost(TRAIN)) > 0

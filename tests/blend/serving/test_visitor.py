import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from clubs import RATINGS, START, trained
from own_models import EASE as OwnModel
from polars.testing import assert_frame_equal

import blend
from base_models import BiasedMF, UserKNN
from base_models.core import Ratings
from blend import BlendError

ITEMS, LIKES_ODD = list(range(40, 52)), [2, 4] * 6
TIMES = [START + 5000 * (place // 3) for place in range(12)]
HISTORY = pl.DataFrame({"user": "guest", "item": ITEMS, "rating": LIKES_ODD, "timestamp": TIMES})
TASKS = ["ratings", "lists", "both"]


@pytest.mark.parametrize("task", TASKS)
def test_a_visitor_gets_their_clubs_unseen_items_and_changes_nothing(task):
    model = trained(task)
    before = model.recommend(["user-001"])
    listed = model.visitor(ITEMS, LIKES_ODD).recommend(8)
    assert listed.columns == ["item", "rank", "score", "title"]
    assert listed["item"].is_between(52, 79).all() and (listed["item"] % 2).mean() > 0.7
    assert listed["title"].to_list() == [f"Film {item}" for item in listed["item"]]
    assert model.visitor(ITEMS).recommend(5)["item"].is_between(52, 79).all()
    assert_frame_equal(model.recommend(["user-001"]), before)


def test_a_visitor_is_predicted_about_as_after_an_update():
    items = list(range(52, 80))
    predictions = trained().visitor(ITEMS, LIKES_ODD, TIMES).predict(items)
    assert np.abs(predictions - trained().update(HISTORY).predict([("guest", i) for i in items])).max() < 0.2
    assert predictions[1::2].min() > 3.5 > 2.8 > predictions[::2].max()


@pytest.mark.parametrize("task", TASKS)
def test_a_table_of_histories_gives_each_user_a_visitors_list(task):
    model, others = trained(task), RATINGS[:300].with_columns(user="a" + pl.col("user"))
    visitor = model.visitor(ITEMS, LIKES_ODD, TIMES)
    lists = model.recommend(history=pl.concat([others, HISTORY]))
    assert set(lists["user"]) == {"guest", *others["user"]}
    own = lists.filter(user="guest")
    assert_frame_equal(own.select(pl.exclude("user", "prediction")), visitor.recommend(), abs_tol=1e-3)
    if task != "lists":
        np.testing.assert_allclose(own["prediction"], visitor.predict(own["item"]), atol=1e-3)


@pytest.mark.parametrize("task", TASKS)
def test_a_history_adds_to_what_is_known_of_a_member(task):
    model, users = trained(task), ["user-004", "user-005"]
    usual = model.recommend(users)
    assert_frame_equal(
        model.recommend(history=RATINGS.filter(pl.col("user").is_in(users))), usual, abs_tol=1e-3
    )
    seen = [*RATINGS.filter(user=users[0])["item"], usual["item"][0]]
    lists = model.recommend(users, history=[(users[0], seen[-1])])
    assert not lists.filter(user=users[0])["item"].is_in(seen).any()
    assert_frame_equal(lists.filter(user=users[1]), usual.filter(user=users[1]), abs_tol=1e-3)


@pytest.mark.parametrize("task", TASKS)
def test_unknown_items_are_counted_and_no_history_is_a_strangers(task):
    model = trained(task)
    stranger = model.recommend(["nobody"]).select(pl.exclude("user", "prediction"))
    for items in [], [999, "x"]:
        assert_frame_equal(model.visitor(items).recommend(), stranger)
        assert model.visitor(items).n_unknown == len(items)
    spelt = model.visitor(pl.Series(["40", " 41", "42.0", "zz"]), np.array([1, 5, 1, 3]))
    assert_frame_equal(spelt.recommend(), model.visitor([40, 41, 42], [1, 5, 1]).recommend())
    if task != "lists":
        np.testing.assert_allclose(model.visitor([]).predict([3, 999]), model.predict([("x", 3), ("x", 999)]))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.visitor("40"), "as a list"),
        (lambda model: model.visitor([40, 41], [5]), "2 items but 1 ratings"),
        (lambda model: model.visitor([40], [50]), "from 1 to 5"),
        (lambda model: model.visitor([40], ["good"]), r"ratings\[0\]"),
        (lambda model: model.visitor([40], times=["soon"]), r"times\[0\]"),
        (lambda model: model.visitor([40]).recommend(0), "length of a list"),
        (lambda model: model.visitor([40]).recommend(diversity=2), "from 0 to 1"),
        (lambda model: model.visitor([40]).recommend(deny=RATINGS), "plain lists"),
        (lambda _: trained("lists").visitor([40]).predict([41]), "predicts no ratings"),
    ],
)
def test_a_bad_visit_is_explained(ask, message):
    with pytest.raises(BlendError, match=message):
        ask(trained())


def test_a_visit_reads_no_other_users_rows(monkeypatch):
    model, sizes, build = trained().compile(), [], Ratings.__init__

    def counted(self, users, *more, **options):
        sizes.append(len(users))
        build(self, users, *more, **options)

    monkeypatch.setattr(Ratings, "__init__", counted)
    assert len(model.visitor(ITEMS, LIKES_ODD).predict([1])) == 1
    assert max(sizes) == len(ITEMS)


def test_a_model_that_needs_all_users_is_updated_in_a_copy():
    models = [UserKNN(), OwnModel(), BiasedMF(n_factors=8)]
    model = blend.Blend(models=models, stacker=None).fit(RATINGS)
    before, pairs = model.predict(RATINGS), [("guest", item) for item in range(52, 80)]
    predictions = model.visitor(ITEMS, LIKES_ODD, TIMES).predict(range(52, 80))
    np.testing.assert_array_equal(model.predict(RATINGS), before)
    np.testing.assert_allclose(predictions, model.update(HISTORY).predict(pairs), atol=0.05)


def test_threads_get_the_old_blend_or_the_new_during_an_update():
    model, updated = trained(), threading.Event()

    def answer():
        visitor = model.visitor(ITEMS, LIKES_ODD)
        return tuple(visitor.recommend().rows()), tuple(visitor.predict([60, 61]))

    def serve():
        answers = {answer()}
        while not updated.is_set():
            answers.add(answer())
        return answers | {answer()}

    old = answer()
    with ThreadPoolExecutor(8) as pool:
        serving = [pool.submit(serve) for _ in range(8)]
        try:
            model.update(RATINGS[:900].with_columns(user="b" + pl.col("user"), item=pl.col("item") + 7))
        finally:
            updated.set()
    assert old != answer()
    assert set().union(*(each.result() for each in serving)) == {old, answer()}


def test_the_command_takes_histories(tmp_path, command):
    trained().save(tmp_path / "artifact")
    pl.concat([HISTORY, HISTORY[:1].with_columns(item=pl.lit(999, pl.Int64))]).write_csv(tmp_path / "new.csv")
    options = "--history", tmp_path / "new.csv", "--why", "-o", tmp_path / "lists.csv"
    status, _, messages = command("recommend", tmp_path / "artifact", *options)
    assert status == 0 and "Ignoring 1 of the 13 events" in messages
    lists, expected = pl.read_csv(tmp_path / "lists.csv"), trained().recommend(history=HISTORY, why=True)
    assert lists["why"].str.json_decode(pl.List(pl.Int64)).equals(expected["why"])

"""Blends of lists, through the public API and the command line."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import blend
from base_models import EASE, Baseline, BayesianMF, Popularity, RandomWalk
from blend import Blend, BlendError, Recipe
from blend.stackers import Linear, Softmax

RECIPE = Recipe(
    models=[Baseline()],
    stacker=Linear(),
    rankers=[Popularity(), RandomWalk()],
    list_stackers=[Softmax()],
    n_folds=4,
)


def clubs(n_users=300, seed=0):
    """Each user buys from one of three ranges of 40 items."""
    rng = np.random.default_rng(seed)
    rows = [(u, u % 3 * 40 + item) for u in range(n_users) for item in rng.choice(40, 15, replace=False)]
    table = pl.DataFrame(rows, ["user", "item"], orient="row").sample(fraction=1, shuffle=True, seed=seed)
    return table.with_columns(timestamp=1_600_000_000 + 600 * pl.int_range(len(table)))


EVENTS = clubs()
TRAIN, TEST = EVENTS[:3800], EVENTS[3800:]


def fit(table, **options):
    return Blend(**{"recipe": RECIPE, "cache": False} | options).fit(table)


def in_their_club(lists):
    return (lists["item"] // 40 == lists["user"] % 3).mean()


@pytest.fixture(scope="module")
def model():
    return fit(TRAIN)


@pytest.fixture(scope="module")
def both(generated):
    return fit(generated[0], task="both")


def test_a_table_with_no_rating_trains_lists(model):
    lists = model.recommend(n=5)
    assert (model.fitted.task, lists.columns) == ("lists", ["user", "item", "rank", "score"])
    assert lists.height == 5 * 300
    assert lists.join(TRAIN, on=["user", "item"]).is_empty()
    assert in_their_club(lists) > 0.95
    assert lists.group_by("user").agg((pl.col("score").diff() <= 0).all())["score"].all()
    assert set(model.leaderboard_["name"]) == {"Popularity", "RandomWalk", "softmax"}


@pytest.mark.parametrize(
    "table, columns",
    [
        (TRAIN.with_columns(rating=1), {}),
        (TRAIN.with_columns(rating=None), {}),
        (TRAIN.with_columns(rating=pl.col("item") % 5), {"rating": "none"}),
        (TRAIN.reverse().cast({"user": pl.Float64}), {}),
        (TRAIN.to_numpy(), {}),
    ],
    ids=["constant", "empty", "ignored", "reordered", "no header"],
)
def test_other_forms_of_the_same_events_give_the_same_lists(model, table, columns):
    other = Blend(recipe=RECIPE, cache=False, n_jobs=1).fit(table, columns=blend.Columns(**columns))
    assert_frame_equal(other.recommend(), model.recommend())


def test_repeated_events_are_counts():
    events = fit(pl.concat([TRAIN, TRAIN[:100], TRAIN[:10]])).fitted.lists.events
    assert np.bincount(events.counts.astype(int)).tolist() == [0, 3700, 90, 10]


def test_a_saved_blend_lists_the_same_and_refits_the_same(model, both, tmp_path):
    for trained in model, both:
        trained.save(tmp_path / "artifact")
        loaded = blend.load(tmp_path / "artifact")
        assert_frame_equal(loaded.recommend(), trained.recommend())
        assert_frame_equal(loaded.list_leaderboard_, trained.list_leaderboard_)
    model.save(tmp_path / "artifact")
    assert_frame_equal(blend.load(tmp_path / "artifact").fit(TRAIN).recommend(), model.recommend())


def test_both_tasks_predict_what_ratings_alone_do(both, generated):
    np.testing.assert_array_equal(both.predict(generated[1]), fit(generated[0]).predict(generated[1]))
    lists = both.recommend([1, 2, 9001])
    np.testing.assert_array_equal(lists["prediction"], both.predict(lists.select("user", "item")))
    by_rating = both.recommend([1], rank="rating")["prediction"]
    assert by_rating.is_sorted(descending=True)


def test_limits_apply_to_stacked_lists(model):
    own = model.recommend([0, 1], n=3)
    denied = model.recommend([0, 1], n=2, deny=own[:1].select("user", "item"))
    assert denied["item"].to_list() == own["item"].gather([1, 2, 3, 4]).to_list()
    assert sorted(model.recommend([0, 9001], allow=[50, 90])["item"]) == [50, 50, 90, 90]
    assert model.recommend([]).is_empty()


def test_what_needs_ratings_is_refused(model, generated):
    for call in lambda: model.predict(TEST), lambda: model.recommend(rank="rating"):
        with pytest.raises(BlendError, match="predicts no ratings"):
            call()
    for options in {"task": "ratings"}, {"task": "both"}, {"models": [Baseline()]}:
        with pytest.raises(BlendError, match="no ratings that vary"):
            fit(TRAIN, **options)
    with pytest.raises(BlendError, match="uses no rankers"):
        fit(generated[0], task="ratings", rankers=[EASE()])


@pytest.mark.parametrize("task", ["ratings", "lists", "both"])
@pytest.mark.parametrize("marker", [None, -1])
def test_unrated_rows_are_never_recommended_back(generated, task, marker, tmp_path):
    train, columns = generated[0], blend.Columns(unrated=marker)
    first = fit(train, task=task).recommend(range(1, 60), n=3).select("user", "item")
    seen = pl.concat([first, pl.DataFrame({"user": [777, 1], "item": [first["item"][0], 888]}, first.schema)])
    marked = pl.concat([train, seen[::2].with_columns(rating=marker)], how="diagonal_relaxed")
    Blend(recipe=RECIPE, task=task, cache=False).fit(marked, columns=columns).save(tmp_path / "artifact")
    model = blend.load(tmp_path / "artifact").update(seen[1::2].with_columns(rating=marker))
    for rank in ["likely", "rating"][: 1 + (task != "lists")]:
        lists = model.recommend([*range(1, 60), 777], n=200, rank=rank, min_support=0)
        assert lists.join(seen, on=["user", "item"]).is_empty()
    if task == "ratings":
        np.testing.assert_array_equal(model.predict(generated[1]), fit(train).predict(generated[1]))
        assert model.predict_table(seen[-2:], explain=True)["status"].to_list() == [
            "unknown_user",
            "unknown_item",
        ]


def test_many_unrated_events_inform_the_ratings(tmp_path):
    rng = np.random.default_rng(0)
    viewed = clubs(600).select("user", "item", rating=None)
    users, items = np.repeat(np.arange(600), 5), 120 + rng.integers(30, size=3000)
    liked = users % 3 == items % 3
    rated = pl.DataFrame({"user": users, "item": items, "rating": 2 + 2 * liked + rng.normal(0, 0.3, 3000)})
    seen = pl.DataFrame({"user": range(1000, 1120), "item": range(120), "rating": 3.0})
    train, test = pl.concat([rated.gather_every(5), rated.gather_every(5, 1), seen]), rated.gather_every(5, 2)
    plain, informed = (
        Blend([BayesianMF(n_epochs=60)], None).fit(table)
        for table in (train, pl.concat([train, viewed], how="vertical_relaxed"))
    )
    informed.save(tmp_path / "artifact")
    updated = blend.load(tmp_path / "artifact").update(
        pl.DataFrame({"user": [7000], "item": [7000], "rating": 3})
    )
    assert updated.evaluate(test).rmse < 0.7 * plain.evaluate(test).rmse


def test_the_gaps_of_a_full_grid_are_no_events(generated):
    rated = generated[0].filter(pl.col("item") <= 20).drop("timestamp")
    grid = rated.select("user").unique().join(rated.select("item").unique(), how="cross")
    assert_frame_equal(
        fit(grid.join(rated, on=["user", "item"], how="left")).recommend(), fit(rated).recommend()
    )


def test_evaluation_matches_a_plain_loop(model):
    found, wanted = (
        model.evaluate(pl.concat([TEST, TRAIN[:50]])),
        dict(TEST.group_by("user").agg("item").rows()),
    )
    gains = [
        sum(1 / np.log2(rank + 1) for rank, item in own.select("rank", "item").rows() if item in wanted[user])
        / sum(1 / np.log2(rank + 2) for rank in range(min(10, len(wanted[user]))))
        for (user,), own in model.recommend(list(wanted)).group_by("user")
    ]
    assert (found.rmse, found.top.n, found.top.users) == (None, 10, len(wanted))
    assert found.top.blend.ndcg == pytest.approx(np.mean(gains))
    assert found.top.blend.ndcg > 2 * found.top.popularity.ndcg


def test_both_is_evaluated_on_ratings_or_on_events(both, generated):
    assert both.evaluate(generated[1]).rmse < 1.1
    on_events = both.evaluate(generated[1].drop("rating"))
    assert (on_events.rmse, on_events.top.users) == (None, generated[1]["user"].n_unique())


def test_compare_judges_lists(model, both, generated):
    poor = fit(TRAIN, rankers=[Popularity()], stacker=None)
    verdicts = [blend.compare(*pair, TEST).verdict for pair in [(model, poor), (model, model), (poor, model)]]
    assert verdicts == ["worse", "no worse", "better"]
    found = blend.compare(model, poor, TEST)
    assert found.lists.new_ndcg == pytest.approx(poor.evaluate(TEST).top.blend.ndcg)
    assert blend.compare(model, poor, TEST, tolerance=1).passed
    with_ratings = blend.compare(fit(generated[0]), both, generated[1])
    assert (with_ratings.difference, with_ratings.lists.users > 100) == (0, True)


def test_an_update_serves_newcomers_once(model, tmp_path):
    model.save(tmp_path / "artifact")
    new = pl.DataFrame({"user": 1001, "item": [*range(80, 90), 500], "timestamp": 1_700_000_000})
    updated = blend.load(tmp_path / "artifact").update(new)
    assert updated.recommend([1001])["item"].is_between(90, 119).all()
    assert updated.fitted.data["events"] == len(TRAIN) + 11
    once = updated.fitted
    assert updated.update(new).fitted is once


@pytest.mark.parametrize("retrain", [False, True])
def test_the_nightly_job_runs_on_events(model, tmp_path, retrain):
    model.save(live := tmp_path / "live")
    night = blend.nightly(live, TEST, retrain=EVENTS if retrain else None, lists=tmp_path / "lists.parquet")
    assert (night.promoted, night.comparison is not None) == (True, retrain)
    assert blend.load(live).fitted.data["events"] == len(EVENTS)
    assert pl.read_parquet(tmp_path / "lists.parquet").join(EVENTS, on=["user", "item"]).is_empty()


def test_the_report_opens_with_the_gain_in_ndcg(model, both, tmp_path):
    for trained in model, both:
        trained.report(tmp_path / "report.html")
        page, found = (tmp_path / "report.html").read_text(), trained.fitted.list_validation
        gain = found.served_ndcg.mean() - found.best_ranker_ndcg.mean()
        assert page.index("nDCG@10") < page.index(f"{gain:+z.4f}") < page.index("95% interval")
        assert ("RMSE" in page) == (trained is both)


@pytest.mark.parametrize(
    "options", [{"recipe": "fast"}, {"recipe": "best"}, {"time_limit": 1}, {"like": TEST}]
)
def test_presets_train_lists(options):
    assert in_their_club(Blend(cache=False, **options).fit(TRAIN[:2400]).recommend(n=3)) > 0.9


def test_commands(command, generated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.write_csv("events.csv")
    TEST.write_csv("test.csv")
    RECIPE.write("recipe.toml")
    assert "3,800 events with no ratings" in command("check", "events.csv")[1]
    status, out, _ = command(
        "train", "events.csv", "-o", "lists", "--recipe", "recipe.toml", "--validation", "next"
    )
    assert (status, "ndcg" in out, "of the hits" in out) == (0, True, True)
    assert "3,800 events by 300 users" in command("inspect", "lists")[1]
    assert "--task" not in command("recommend", "lists", "-o", "lists.csv")[2]
    assert "popularity" in command("evaluate", "lists", "test.csv", "--top", "5")[1]
    assert command("update", "lists", "test.csv", "-o", "updated")[0] == 0
    assert json.loads(command("compare", "lists", "lists", "--on", "test.csv", "--json")[1])["passed"]
    status, _, err = command("score", "lists", "test.csv", "-o", "scores.csv")
    assert (status, "predicts no ratings" in err) == (2, True)
    fit(generated[0]).save("ratings")
    assert command("recommend", "ratings", "-o", "lists.csv")[2].count("--task both") == 1


def test_the_name_of_a_list_stacker_asks_for_lists(generated):
    named = fit(generated[0], stacker="listnet")
    assert named.fitted.task == "lists"
    assert named.leaderboard_.filter(role="stacker")["name"].to_list() == ["listnet"]
    with pytest.raises(BlendError, match="uses no list stacker"):
        fit(generated[0], stacker="listnet", task="ratings")

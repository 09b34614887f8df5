from copy import copy

import numpy as np
import polars as pl
import pytest
from cluster import cluster, lasting_cluster  # noqa: F401
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import blend
from base_models import Baseline, BiasedMF, ItemKNN, Pairs, Popularity, RandomWalk
from base_models.core.products import Quantised
from blend.cli.commands import app
from blend.ensemble import Ensemble
from blend.serving.lists import search

RATINGS = blend.generate_ratings(20_000, 600, 500)
SOME = list(range(1, 601, 10))


def fit(ratings, *models, stacker="linear"):
    return blend.Blend(models=models, stacker=stacker, cache=False).fit(ratings)


@pytest.fixture(scope="module")
def model():
    return fit(RATINGS, BiasedMF(n_factors=16), ItemKNN(), Baseline())


def by_scoring_every_pair(model, ratings, users, n):
    grid = pl.DataFrame({"user": users}).join(ratings.select("item").unique(), how="cross")
    grid = grid.join(ratings, on=["user", "item"], how="anti")
    codes = model.fitted.users.encode(grid["user"]), model.fitted.items.encode(grid["item"])
    scores = model.fitted.ensemble.score(Pairs.of(*codes)).values
    ordered = grid.with_columns(score=scores).sort("user", -pl.col("score").round(9), "item")
    return ordered.group_by("user", maintain_order=True).head(n).select("user", "item")


def test_lists_hold_nearly_all_of_the_best_for_a_fraction_of_the_scoring(model, monkeypatch):
    truth = by_scoring_every_pair(model, RATINGS, SOME, 10)
    model.recommend([1], rank="rating")
    sizes, score = [], Ensemble.score
    monkeypatch.setattr(Ensemble, "score", lambda self, pairs: sizes.append(len(pairs)) or score(self, pairs))
    lists = model.recommend(SOME, min_support=1, rank="rating")
    assert len(lists.join(truth, on=["user", "item"])) >= 0.98 * len(truth)
    assert sum(sizes) < 0.4 * len(SOME) * 500


@pytest.mark.parametrize("rank", ["rating", "likely"])
def test_lists_are_full_unrated_and_show_the_scores(model, rank):
    lists = model.recommend(n=5, rank=rank, min_support=1)
    n_unrated = 500 - np.bincount(RATINGS["user"])[1:]
    assert lists.columns == ["user", "item", "rank", "prediction", "score"]
    assert lists["rank"].to_list() == [place + 1 for left in n_unrated for place in range(min(5, left))]
    assert lists.join(RATINGS, on=["user", "item"]).is_empty()
    assert not lists.select("user", "item").is_duplicated().any()
    np.testing.assert_allclose(lists["prediction"], model.predict(lists.select("user", "item")), atol=1e-9)


@pytest.mark.parametrize("rank", ["rating", "likely"])
def test_a_list_depends_on_neither_other_users_nor_threads(model, rank, monkeypatch):
    everyone = model.recommend(rank=rank)
    monkeypatch.setattr(search, "BLOCK_CELLS", 1500)
    monkeypatch.setattr(model, "n_jobs", 1)
    for users in [7], [599, 3, 250, 41, 42]:
        expected = pl.concat(everyone.filter(user=user) for user in users)
        assert_frame_equal(model.recommend(users, rank=rank), expected)


def test_quantised_products_are_close_and_the_same_in_any_company():
    left, right = np.random.default_rng(0).standard_normal((2, 90, 300), np.float32)
    whole = Quantised.of(left).dot(Quantised.of(right))
    np.testing.assert_allclose(whole, left @ right.T, atol=0.2)
    np.testing.assert_array_equal(Quantised.of(left[17:18]).dot(Quantised.of(right)), whole[17:18])


def test_a_blend_with_no_factors_is_searched_in_full():
    knn = fit(RATINGS, ItemKNN(), stacker=None)
    lists = knn.recommend(SOME, min_support=1, rank="rating")
    assert_frame_equal(
        lists.select("user", "item"), by_scoring_every_pair(knn, RATINGS, SOME, 10), check_dtypes=False
    )


def test_ranks_before_clipping():
    rows = [(user, item, min(1 + user + item // 2, 5)) for user in range(4) for item in range(10)]
    ratings = pl.DataFrame(
        [*rows, *((9, item, 5) for item in range(4))], ["user", "item", "rating"], orient="row"
    )
    tiny = fit(ratings, Baseline(), stacker=None)
    tiny.fitted.ensemble.scale.high = 3.0
    lists = tiny.recommend([9], n=4, rank="rating")
    assert lists["prediction"].to_list() == [3.0] * 4
    assert lists["item"].to_list() == [8, 9, 6, 7]  # Equal items keep the order of their ids.


@pytest.mark.parametrize("rank", ["rating", "likely"])
def test_a_small_catalogue_gives_every_unrated_item(rank):
    ratings = blend.generate_ratings(20, 5, 6)
    lists = fit(ratings, Baseline(), stacker=None).recommend(n=10**9, rank=rank)
    assert len(lists) == 5 * 6 - 20
    assert lists.join(ratings, on=["user", "item"]).is_empty()


def test_allow_deny_and_support(model, tmp_path):
    (tmp_path / "deny.txt").write_text("2\n3\n")
    lists = model.recommend(["new"], allow=[1, 2, 3, 4, 99_999], deny=tmp_path / "deny.txt")
    assert sorted(lists["item"]) == [1, 4]
    counts = RATINGS["item"].value_counts()
    for given, least in (60, 60), (None, 5):
        listed = model.recommend(["new"], n=500, min_support=given)["item"]
        assert set(listed) == set(counts.filter(pl.col("count") >= least)["item"])


def test_likely_is_the_default(model):
    assert_frame_equal(model.recommend(SOME), model.recommend(SOME, rank="likely"))
    assert model.evaluate(blend.generate_ratings(900, 60, 50, seed=1), top=3).top.rank == "likely"


def test_a_table_with_a_user_column_is_applied_per_user(model, tmp_path):
    full = model.recommend([3, 7, 9001], n=4)
    (tmp_path / "deny.csv").write_text(f"itemId,userId\n{full['item'][0]},3\n{full['item'][9]},9001\n")
    denied = model.recommend([3, 7, 9001, 9002], n=3, deny=tmp_path / "deny.csv")
    assert denied["item"].to_list() == full["item"].gather([1, 2, 3, 4, 5, 6, 8, 10, 11, 8, 9, 10]).to_list()
    allow = full[[3, 1, 6, 11]].select("user", "item")
    assert model.recommend(allow=allow).select("user", "item").rows() == allow[[1, 0, 2, 3]].rows()
    assert model.recommend([5, 7], allow=allow).select("user", "item").rows() == allow[[2]].rows()


def test_a_catalogue_is_for_everyone_and_unnamed_pairs_are_refused(model, tmp_path):
    catalogue = pl.DataFrame({"title": ["a", "b"], "item_id": [1, 2], "author": ["1", "2"]})
    assert sorted(model.recommend([9001], allow=catalogue)["item"]) == [1, 2]
    (tmp_path / "pairs.csv").write_text("1,2\n3,4\n")
    with pytest.raises(blend.BlendError, match="Head them"):
        model.recommend(deny=tmp_path / "pairs.csv")


def test_allowed_items_are_listed_however_rare(model, monkeypatch, capsys):
    model = copy(model).update(pl.DataFrame({"user": [1], "item": [501], "rating": [4]}))
    assert model.recommend([9001], n=600).height == 500
    assert model.recommend([9001], n=600, allow=range(1, 502)).height == 501
    monkeypatch.setattr(model, "verbose", True)
    n_rare = 501 - model.recommend([9001], n=600, allow=range(1, 503), min_support=9).height
    assert f"1 are unknown and {n_rare} are below" in capsys.readouterr().err


@pytest.mark.parametrize("nothing", [{"users": []}, {"allow": []}, {"min_support": 10**6}])
def test_nothing_to_list_is_an_empty_table(model, nothing):
    assert_frame_equal(model.recommend(**nothing, rank="likely"), model.recommend([1]).clear())


def test_unknown_users_get_the_best_liked_items(model):
    lists = model.recommend([9001, 9002], min_support=1, rank="rating")
    truth = by_scoring_every_pair(model, RATINGS, [9001, 9002], 10)
    assert lists.select("user", "item").rows() == truth.rows()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 0}, "whole number"),
        ({"rank": "likly"}, "Did you mean"),
        ({"min_support": -1}, "minimum support"),
        ({"allow": ["x"]}, "none of the allowed"),
        ({"deny": ["007"]}, "leading zeros"),
    ],
)
def test_refusals(model, arguments, message):
    with pytest.raises(blend.BlendError, match=message):
        model.recommend(**arguments)


def test_likely_follows_what_users_pick_even_after_an_update():
    rng = np.random.default_rng(0)
    rows = [
        (user, item, rng.integers(1, 6))
        for user in range(300)
        for item in user % 3 * 40 + rng.choice(40, 15, replace=False)
    ]
    clubs = fit(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"), Baseline(), stacker=None)
    lists = clubs.recommend(rank="likely")
    assert (lists["item"] // 40 == lists["user"] % 3).mean() > 0.95
    clubs.update(pl.DataFrame({"user": 1000, "item": [*range(80, 90), 500], "rating": 3}))
    assert clubs.recommend([1000], rank="likely")["item"].is_between(90, 119).all()


def test_likely_offers_strangers_what_is_popular_now():
    items = [1] * 3000 + [2] * 1000
    ratings = pl.DataFrame({"user": range(4000), "item": items, "rating": [3, 4] * 2000})
    dated = ratings.with_columns(timestamp=1_600_000_000 + 3600 * pl.col("user"))
    for table, order in (ratings, [1, 2]), (dated, [2, 1]):
        assert (
            fit(table, Baseline(), stacker=None).recommend(["new"], rank="likely")["item"].to_list() == order
        )


def test_a_cluster_gives_the_same_lists(model, cluster, monkeypatch):  # noqa: F811
    expected = model.recommend(rank="likely")
    monkeypatch.setattr(model, "scheduler", cluster.address)
    assert_frame_equal(model.recommend(rank="likely"), expected)
    n_tasks = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(n_tasks) == 2
    assert all(n_tasks.values())


def test_a_cluster_trains_and_serves_the_same_stacked_lists(cluster):  # noqa: F811
    local, remote = (
        blend.Blend(stacker="softmax", rankers=[Popularity(), RandomWalk()], scheduler=where, cache=False)
        for where in (None, cluster.address)
    )
    assert_frame_equal(remote.fit(RATINGS[:5000]).recommend(), local.fit(RATINGS[:5000]).recommend())


def test_the_command_writes_lists_but_never_over_an_input(model, tmp_path):
    artifact, users, output = tmp_path / "artifact", tmp_path / "users.csv", tmp_path / "lists.csv"
    model.save(artifact)
    users.write_text("user\n5\n2\n")

    def run(target):
        return CliRunner().invoke(
            app, list(map(str, ["recommend", artifact, "-n", 3, "--users", users, "-o", target]))
        )

    assert run(output).exit_code == 0
    assert_frame_equal(pl.read_csv(output), model.recommend([5, 2], n=3), check_dtypes=False)
    assert "also an input" in str(run(users).exception)
    assert "damage the artifact" in str(run(next(artifact.glob("data-*")) / "lists.csv").exception)

"""Similar items, reasons, diversity, seen and retired items."""

import numpy as np
import polars as pl
import pytest
from clubs import RATINGS, catalogue, trained
from polars.testing import assert_frame_equal

import blend
from base_models import Baseline
from blend import BlendError
from blend.serving.lists import reasons
from blend.serving.lists.diversity import _pick

TASKS = ["ratings", "lists", "both"]
MIXED = [*range(10), *range(40, 46)]


@pytest.mark.parametrize("task", TASKS)
def test_similar_items_are_of_the_same_club_even_with_no_event(task):
    similar = trained(task).similar(n=5)
    assert similar.columns == ["item", "similar", "rank", "score", "title", "similar_title"]
    assert len(similar) == 121 * 5 and (similar["item"] != similar["similar"]).all()
    assert (similar["item"] // 40 % 3 == similar["similar"] // 40).mean() > 0.97
    assert similar.filter(item=120)["similar"].lt(40).all()
    assert similar.select(pl.col("score").diff().over("item").max()).item() <= 0
    assert_frame_equal(trained(task).similar(["7", 999], 5), similar.filter(item=7))


def test_similar_needs_no_factors_and_refuses_only_unknown_items(tmp_path, command):
    blend.Blend(models=[Baseline()], stacker=None).fit(RATINGS).save(tmp_path / "artifact")
    (tmp_path / "items.txt").write_text("45\n")
    arguments = (
        "similar",
        tmp_path / "artifact",
        "--items",
        tmp_path / "items.txt",
        "-o",
        tmp_path / "out.csv",
    )
    assert command(*arguments)[0] == 0
    assert pl.read_csv(tmp_path / "out.csv")["similar"].is_between(40, 79).sum() == 10
    (tmp_path / "items.txt").write_text("999\n")
    status, _, message = command(*arguments)
    assert status == 2 and "knows none" in message


@pytest.mark.parametrize("task", ["ratings", "lists"])
def test_the_reasons_are_the_items_whose_removal_lowers_the_score_most(task):
    model, values = trained(task), [2 + 2 * (item % 2) for item in MIXED]
    listed = model.visitor(MIXED, values, times := list(range(1_600_000_000, 1_600_000_016))).recommend(
        3, why=True
    )
    scores = []
    for place in range(len(MIXED)):
        visitor = model.visitor(*(np.delete(column, place) for column in (MIXED, values, times)))
        scores.append(dict(visitor.recommend(3, allow=listed["item"])["item", "score"].rows()))
    for item, named, titles in listed["item", "why", "why_titles"].rows():
        assert named == [MIXED[place] for place in np.argsort([each[item] for each in scores])[:3]]
        assert titles == [f"Film {each}" for each in named]


def test_a_long_history_is_searched_among_the_likeliest_reasons(monkeypatch):
    exact = trained().recommend(["user-001", "nobody"], 2, why=True)
    assert exact.filter(user="nobody")["why"].list.len().sum() == 0
    seen = RATINGS.filter(user="user-001")["item"]
    assert exact["why"][0].len() == 3 and exact["why"][0].is_in(seen.to_list()).all()
    visitor = trained().visitor([*range(40, 50), *range(35)])
    everything = visitor.recommend(2, allow=range(50, 80), why=True)
    monkeypatch.setattr(reasons, "MOST_TRIED", 25)
    assert_frame_equal(visitor.recommend(2, allow=range(50, 80), why=True), everything)


def test_diverse_picks_match_a_plain_loop():
    rng = np.random.default_rng(0)
    relevance, similarities = np.sort(rng.random(30))[::-1].copy(), rng.random((30, 30), np.float32)
    picks = [0]
    while len(picks) < 8:
        values = 0.6 * relevance - 0.4 * similarities[picks].max(axis=0)
        picks.append(max(set(range(30)) - set(picks), key=values.__getitem__))
    assert _pick(relevance, similarities, 8, 0.4).tolist() == picks


@pytest.mark.parametrize("task", ["ratings", "lists"])
def test_evaluate_shows_what_diversity_trades(task):
    test = RATINGS[:600].with_columns(item=pl.col("item") // 40 * 40 + (pl.col("item") + 2) % 40)
    model = trained(task)
    found, plain = (model.evaluate(test, top=5, diversity=diversity).top for diversity in (0.8, 0))
    assert plain.undiversified is None and found.undiversified == plain.blend
    assert found.blend.diversity > plain.blend.diversity + 0.1 and found.blend.ndcg < plain.blend.ndcg
    lists = model.recommend(["user-001"], 5, diversity=0.8)
    assert lists["rank"].to_list() == [1, 2, 3, 4, 5] and lists["item"].n_unique() == 5
    assert lists[0].equals(model.recommend(["user-001"], 1))


@pytest.mark.parametrize("task", TASKS)
def test_a_callers_own_candidates_are_reranked_with_or_without_the_seen(task):
    model, seen = trained(task), RATINGS.filter(user="user-001")["item"][0]
    own = pl.DataFrame({"user": ["user-001"] * 3 + ["user-002"], "item": [seen, 3, 100, 5]})
    assert set(model.recommend(allow=own)["user", "item"].rows()) == set(own[1:].rows())
    kept = model.recommend(allow=own, keep_seen=True)
    assert set(kept["user", "item"].rows()) == set(own.rows())
    assert seen in model.visitor([seen]).recommend(121, keep_seen=True)["item"]


@pytest.mark.parametrize("task", ["ratings", "lists"])
def test_retired_items_stay_out_of_every_list_until_another_set_is_given(task, tmp_path):
    best = trained(task).recommend(["user-001"], 3)["item"].to_list()
    trained(task).update(retired=[*best, 500]).save(tmp_path / "artifact")
    model = blend.load(tmp_path / "artifact").update([("guest", 500, 5)])
    listed = [
        model.recommend(n=30)["item"],
        model.visitor([41]).recommend(200)["item"],
        model.similar()["similar"],
    ]
    assert not pl.concat(listed).is_in([*best, 500]).any()
    assert best[0] in model.update(retired=[]).recommend(["user-001"], 5)["item"]


@pytest.mark.parametrize("task", TASKS)
def test_an_update_takes_new_attributes_in_the_units_of_training(task, tmp_path):
    trained(task).save(tmp_path / "artifact")
    model, twin = (
        blend.load(tmp_path / "artifact"),
        catalogue([45]).with_columns(item=500, title=pl.lit("New")),
    )
    before = model.fitted
    assert model.update(item_features=catalogue([3, 4])).fitted is before
    model.update(item_features=twin, user_features=pl.DataFrame({"user": ["guest"], "age": [30.0]}))
    features, codes = model.fitted.history.item_features, model.fitted.items.encode(pl.Series([45, 500]))
    np.testing.assert_array_equal(*features[codes].toarray())
    assert model.similar([500], 1).row(0)[:2] == (500, 45) and model.similar([500], 1)["title"][0] == "New"
    assert model.recommend(["guest"], allow=[500])["title"].to_list() == ["New"]
    if task != "lists":
        assert model.predict([("user-001", 500)]) != model.predict([("user-001", 999)])
    with pytest.raises(BlendError, match=r"lacks attributes .* price"):
        model.update(item_features=twin.drop("price"))


def test_attributes_need_a_blend_that_was_trained_with_them():
    with pytest.raises(BlendError, match="Train it with --item-features"):
        blend.Blend(models=[Baseline()], stacker=None).fit(RATINGS).update(item_features=catalogue([1, 2]))

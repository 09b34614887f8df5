import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import blend
from base_models import Baseline, BiasedMF
from blend import compare
from blend.cli.commands import app

RATINGS = blend.generate_ratings(12_000, 300, 150)
TRAIN = RATINGS[:10_000].filter(pl.col("user") > 5, pl.col("item") > 3)
TEST = RATINGS[10_000:]


def fit(ratings, *models, stacker=None, **settings):
    return blend.Blend(models=models, stacker=stacker, cache=False, **settings).fit(ratings)


@pytest.fixture(scope="module")
def good():
    return fit(TRAIN, BiasedMF(n_factors=16), Baseline(), stacker="linear")


@pytest.fixture(scope="module")
def poor():
    return fit(TRAIN[:1500], Baseline())


def test_figures_are_those_of_the_scores(good):
    found, table = good.evaluate(TEST), good.predict_table(TEST, explain=True)
    for figures, column in (found, "prediction"), (found["models"]["Baseline"], "prediction_Baseline"):
        errors = (table[column] - table["rating"]).to_numpy()
        assert figures["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
        assert figures["mae"] == pytest.approx(np.abs(errors).mean())
        assert figures["coverage"] == pytest.approx((table["status"] == "ok").mean())
    assert found["coverage"] < 1


def test_results_have_attributes_and_are_dicts(good):
    for found in good.evaluate(TEST, top=3), compare(good, good, TEST), good.check(TRAIN):
        assert json.loads(json.dumps(found)).keys() == found.keys() >= type(found).__annotations__.keys()
        assert all(getattr(found, name) is found[name] for name in type(found).__annotations__)


def test_each_model_predicts_once(good, monkeypatch):
    sizes, predict = [], Baseline._predict
    monkeypatch.setattr(
        Baseline, "_predict", lambda self, pairs: sizes.append(len(pairs)) or predict(self, pairs)
    )
    good.evaluate(TEST)
    assert sum(sizes) == len(TEST)


def test_trained_and_empty_rows_are_counted_and_left_out(good):
    empty = TEST[:7].with_columns(rating=pl.lit(None, TEST["rating"].dtype))
    found = good.evaluate(pl.concat([TRAIN[:500], empty, TEST]))
    assert (found["rows"], found["trained_on"], found["empty"]) == (len(TEST), 500, 7)
    assert found["trained_on_rmse"] < found["rmse"] == pytest.approx(good.evaluate(TEST)["rmse"])


@pytest.mark.parametrize(
    ("table", "message"),
    [(TRAIN, "trained on"), (TEST.with_columns(pl.col("rating") * 20), "Convert them"), (TEST[:0], "no rat")],
)
def test_what_is_no_test_is_refused(good, table, message):
    with pytest.raises(blend.BlendError, match=message):
        good.evaluate(table)
    with pytest.raises(blend.BlendError, match=message):
        compare(good, good, table)


def plain_quality(lists, liked, n):
    figures = []
    for user, items in lists.items():
        hits = np.array([item in liked[user] for item in items])
        ideal = sum(1 / np.log2(place + 2) for place in range(min(n, len(liked[user]))))
        gain = sum(1 / np.log2(place + 2) for place in np.flatnonzero(hits))
        figures.append((hits.sum() / n, hits.sum() / len(liked[user]), gain / ideal))
    coverage = len(set().union(*lists.values())) / TRAIN["item"].n_unique()
    return dict(
        zip(["precision", "recall", "ndcg", "coverage"], [*np.mean(figures, 0), coverage], strict=True)
    )


def items_by_user(table):
    return dict(table.group_by("user").agg("item").rows())


@pytest.mark.parametrize("rank", ["rating", "likely"])
def test_list_figures_match_plain_loops(good, rank):
    liked, rated = items_by_user(TEST.filter(pl.col("rating") >= 4)), items_by_user(TRAIN)
    popular = TRAIN["item"].value_counts().sort(-pl.col("count").cast(int), "item")["item"].to_list()
    by_popularity = {
        user: [item for item in popular if item not in rated.get(user, [])][:5] for user in liked
    }
    own = items_by_user(good.recommend(list(liked), 5, rank=rank))
    found = good.evaluate(TEST, top=5, rank=rank)["top"]
    assert (found["users"], found["relevant"]) == (len(liked), 4)
    assert 0 < found["blend"].pop("diversity") < 1.1 and 0 < found["popularity"].pop("diversity") < 1.1
    assert found["blend"] == pytest.approx(plain_quality(own, liked, 5))
    assert found["popularity"] == pytest.approx(plain_quality(by_popularity, liked, 5))


def test_lists_need_a_length_and_something_to_hit(good):
    with pytest.raises(blend.BlendError, match="--top"):
        good.evaluate(TEST, relevant=4)
    with pytest.raises(blend.BlendError, match="Lower --relevant"):
        good.evaluate(TEST, top=5, relevant=6)


def test_the_gate(good, poor):
    same, worse, better = compare(good, good, TEST), compare(good, poor, TEST), compare(poor, good, TEST)
    assert [each["verdict"] for each in (same, worse, better)] == ["no worse", "worse", "better"]
    assert [each["passed"] for each in (same, worse, better)] == [True, False, True]
    assert 0 < worse["low"] < worse["difference"] < worse["high"]
    assert worse["new_rmse"] == pytest.approx(poor.evaluate(TEST)["rmse"])
    assert compare(good, poor, TEST, tolerance=1.01 * worse["difference"])["passed"]
    for side in "users", "items":
        assert sum(part["rows"] for name, part in worse["slices"].items() if side in name) == len(TEST)


def test_another_seed_passes(good):
    reseeded = fit(TRAIN, BiasedMF(n_factors=16), Baseline(), stacker="linear", random_state=1)
    assert compare(good, reseeded, TEST)["passed"]


def test_a_glaring_loss_fails_on_rows_too_few_to_prove_it():
    past = pl.DataFrame({"user": [1, 2, 3, 4], "item": 1})
    old, new = (
        fit(past.with_columns(rating=pl.Series([1, 5, usual, usual])), Baseline()) for usual in (5, 1)
    )
    found = compare(old, new, pl.DataFrame({"user": [7, 8, 9], "item": 1, "rating": [5, 5, 1]}))
    assert found["low"] < 0 < found["difference"]
    assert not found["passed"]


def test_rows_that_either_blend_was_trained_on_are_no_test(good):
    peeked = fit(pl.concat([TRAIN, TEST[:1500]]), Baseline())
    for found in compare(good, peeked, TEST), compare(peeked, good, TEST):
        assert (found["rows"], found["trained_on"]) == (500, 1500)


def test_commands(good, poor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    good.save("good")
    poor.save("poor")
    pl.concat([TEST, TRAIN[:9]]).write_csv("test.csv")

    def run(line):
        return CliRunner().invoke(app, line)

    evaluated = run("evaluate good test.csv --json")
    assert json.loads(evaluated.stdout)["rmse"] == pytest.approx(good.evaluate(TEST)["rmse"])
    assert "9 more that were trained on" in evaluated.stderr
    assert "popularity" in run("evaluate good test.csv --top 5").stdout
    passed, failed = run("compare good good --on test.csv"), run("compare good poor --on test.csv --json")
    assert (passed.exit_code, failed.exit_code) == (0, 1)
    assert "unknown users" in passed.stdout
    assert json.loads(failed.stdout) == compare("good", "poor", "test.csv")

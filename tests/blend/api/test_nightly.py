import runpy
from pathlib import Path

import polars as pl
import pytest

import blend
from base_models import Baseline
from blend.stackers import Linear

RATINGS = blend.generate_ratings(6000, 150, 80)
PAST, TONIGHT, TEST = RATINGS[:2500], RATINGS[2500:5000], RATINGS[5000:]


@pytest.fixture
def nightly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BLEND_CACHE_GB", "0")
    blend.Blend(models=[Baseline()], stacker=None).fit(PAST).save("live")
    TONIGHT.write_csv("tonight.csv")
    TEST.write_csv("test.csv")
    main = runpy.run_path(str(Path(__file__).parents[3] / "pipelines/nightly.py"))["main"]
    return lambda line: main(line.split())


def n_ratings(artifact):
    return blend.load(artifact).fitted.data["ratings"]


def test_an_update_is_promoted_whole_and_only_once(nightly, capsys):
    for _ in range(2):
        assert nightly("live tonight.csv --pairs test.csv -n 3") == 0
        assert (n_ratings("live.previous"), n_ratings("live")) == (2500, 5000)
    assert "on 500 ratings" in capsys.readouterr().out
    live = blend.load("live")
    assert pl.read_parquet("scores.parquet")["prediction"].to_list() == live.predict(TEST).tolist()
    assert pl.read_parquet("lists.parquet").equals(live.recommend(n=3))


@pytest.mark.parametrize("n_rows", [2500, 5000])
def test_a_retrain_is_judged_on_ratings_that_it_did_not_see(nightly, capsys, n_rows):
    RATINGS[:n_rows].write_parquet("all.parquet")
    blend.Recipe(models=[Baseline(name="retrained")], stacker=Linear()).write("recipe.toml")
    assert nightly("live tonight.csv --retrain all.parquet --recipe recipe.toml") == 0
    assert "on 500 ratings" in capsys.readouterr().out
    assert n_ratings("live") == 5000
    assert list(blend.load("live").models_) == ["retrained"]


def test_a_worse_candidate_is_not_promoted_and_the_live_blend_serves(nightly):
    TONIGHT.with_columns(rating=6 - pl.col("rating")).write_csv("tonight.csv")
    assert nightly("live tonight.csv --on test.csv") == 1
    assert n_ratings("live") == 2500
    assert pl.read_parquet("lists.parquet").equals(blend.load("live").recommend())


def test_an_output_over_an_input_is_refused_before_anything_changes(nightly):
    assert nightly("live tonight.csv --lists tonight.csv") == 2
    assert n_ratings("live") == 2500
    assert pl.read_csv("tonight.csv").shape == TONIGHT.shape

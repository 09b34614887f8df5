import re
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import blend
from base_models import Baseline, BayesianMF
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


def test_an_update_is_promoted_whole_and_only_once(nightly):
    for _ in range(2):
        assert nightly("live tonight.csv --pairs test.csv -n 3") == 0
        assert (n_ratings("live.previous"), n_ratings("live")) == (2500, 5000)
    live = blend.load("live")
    assert pl.read_parquet("scores.parquet")["prediction"].to_list() == live.predict(TEST).tolist()
    assert pl.read_parquet("lists.parquet").equals(live.recommend(n=3))


@pytest.mark.parametrize("n_rows", [2500, 5000])
def test_a_retrain_is_judged_on_ratings_that_it_did_not_see(nightly, capsys, n_rows):
    RATINGS[:n_rows].write_parquet("all.parquet")
    blend.Recipe(models=[Baseline(name="retrained")], stacker=Linear()).write("recipe.toml")
    assert nightly("live tonight.csv --retrain all.parquet --recipe recipe.toml") == 0
    assert re.search(r"on [45]\d\d ratings", capsys.readouterr().out)
    assert n_ratings("live") == 5000
    assert list(blend.load("live").models_) == ["retrained"]


CORRUPT = {
    "reversed": 6 - pl.col("rating"),
    "all 1": pl.lit(1),
    "all 4": pl.lit(4),
    "shuffled": pl.col("rating").shuffle(0),
    "two stars lower": (pl.col("rating") - 2).clip(1),
}


@pytest.mark.parametrize("fault", CORRUPT)
@pytest.mark.parametrize("known", [False, True], ids=["new pairs", "known pairs"])
def test_a_corrupt_night_is_stopped_and_the_backup_stays(nightly, capsys, fault, known):
    assert nightly("live test.csv") == 0
    before = [Path(name, "manifest.json").read_text() for name in ("live", "live.previous")]
    (PAST if known else TONIGHT).head(500).with_columns(rating=CORRUPT[fault]).write_csv("tonight.csv")
    assert nightly("live tonight.csv --lists served.csv") == 1
    assert "look corrupt" in capsys.readouterr().out
    assert before == [Path(name, "manifest.json").read_text() for name in ("live", "live.previous")]
    assert pl.read_csv("served.csv")["item"].equals(blend.load("live").recommend()["item"])


def test_sound_nights_of_any_size_raise_no_alarm(nightly):
    nights = TONIGHT.with_columns(
        user=pl.when(pl.col("user") % 3 == 0).then(-pl.col("user")).otherwise("user")
    )
    for size in 1, 2, 3, 5, 8, 13, 40, 200, 1000:
        night, nights = nights.head(size), nights.tail(-size)
        assert blend.nightly("live", night, lists=None).promoted


def test_a_corrupt_table_to_retrain_on_is_stopped(nightly):
    PAST.with_columns(rating=CORRUPT["shuffled"]).write_csv("all.csv")
    assert nightly("live tonight.csv --retrain all.csv") == 1


def test_accepted_ratings_still_face_the_trusted_ones(nightly):
    TONIGHT.with_columns(rating=CORRUPT["reversed"]).write_csv("tonight.csv")
    assert (nightly("live tonight.csv --accept --on test.csv"), n_ratings("live")) == (1, 2500)
    assert (nightly("live tonight.csv --accept"), n_ratings("live")) == (0, 5000)


@pytest.mark.parametrize("text", ["", "user,item,rating,timestamp\n"])
@pytest.mark.parametrize("options", ["", "--retrain past.csv"])
def test_an_empty_night_still_writes_lists(nightly, text, options):
    Path("tonight.csv").write_text(text)
    PAST.write_csv("past.csv")
    assert nightly(f"live tonight.csv {options}") == 0
    assert (n_ratings("live"), Path("live.previous").exists()) == (2500, bool(options))
    assert pl.read_parquet("lists.parquet").equals(blend.load("live").recommend())


@pytest.mark.parametrize("options", ["", "--retrain past.csv"])
def test_a_night_of_changed_ratings_is_learned(nightly, options):
    changed = PAST.head(200).with_columns((pl.col("rating") - 1).clip(1), pl.col("timestamp") + 60)
    pl.concat([changed.head(50), PAST.slice(200, 50).with_columns(pl.col("timestamp") + 60)]).write_csv(
        "tonight.csv"
    )
    PAST.write_csv("past.csv")
    before = blend.load("live").predict(changed.head(50)).mean()
    assert nightly(f"live tonight.csv {options}") == 0
    assert blend.load("live").predict(changed.head(50)).mean() < before
    assert Path("lists.parquet").exists()


def test_a_retrain_keeps_the_recipe_validation_attributes_and_titles(nightly):
    items = pl.DataFrame(
        {"item": range(1, 91), "title": [f"Film {n}" for n in range(1, 91)], "genre": ["a", "b"] * 45}
    )
    users = pl.DataFrame({"user": range(1, 151), "age": np.arange(150) % 40})
    recipe = blend.Recipe(models=[BayesianMF(n_epochs=4), Baseline()], stacker=Linear(), n_folds=2)
    first = blend.Blend(recipe=recipe, validation="random").fit(
        PAST, user_features=users, item_features=items
    )
    first.update(pl.DataFrame({"user": [1], "item": [777], "rating": [4]})).save("live")
    assert blend.nightly("live", TONIGHT, retrain=RATINGS[:5000], tolerance=1).promoted
    old, new = first.fitted, blend.load("live").fitted
    assert (new.recipe, new.data["ratings"]) == (old.recipe, 5000)
    assert new.item_titles[new.items.encode(pl.Series([90]))[0]] == "Film 90"
    for side, ids in ("user", users["user"]), ("item", items["item"]):
        was, now = (
            getattr(each.ensemble.history, f"{side}_features")[
                getattr(each, f"{side}s").encode(ids)
            ].toarray()
            for each in (old, new)
        )
        np.testing.assert_array_equal(now, was)


@pytest.mark.parametrize("mode", [0o700, 0o750])
def test_the_backup_is_as_private_as_the_live_artifact(nightly, mode):
    Path("live").chmod(mode)
    assert nightly("live tonight.csv") == 0
    assert [Path(name).stat().st_mode & 0o777 for name in ("live", "live.previous")] == [mode, mode]


def test_an_output_over_an_input_is_refused_before_anything_changes(nightly):
    assert nightly("live tonight.csv --lists tonight.csv") == 2
    assert n_ratings("live") == 2500
    assert pl.read_csv("tonight.csv").shape == TONIGHT.shape

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from clubs import PEOPLE, RATINGS, RECIPE, catalogue, trained
from polars.testing import assert_frame_equal

import blend
from base_models import Baseline
from blend import BlendError

GONE = ["user-007", "user-239"]
OTHERS = RATINGS.filter(~pl.col("user").is_in(GONE))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BLEND_CACHE_DIR", str(tmp_path / "cache"))


def holds(folder, text):
    return any(text.encode() in path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


@pytest.mark.parametrize("task", ["ratings", "lists", "both"])
def test_no_byte_of_a_forgotten_user_remains_and_the_others_get_the_same(task, command):
    (model := trained(task)).save("artifact")
    Path("gone.txt").write_text("\n".join([*GONE, "never-seen"]))
    assert holds("artifact", GONE[0])
    status, _, messages = command("forget", "artifact", "--users", "gone.txt", "-o", "artifact")
    assert status == 0 and "Forgot 2 of 3 users" in messages and "until a retrain" in messages
    assert not any(holds("artifact", user) for user in GONE)
    fewer, users = blend.load("artifact"), OTHERS["user"].unique().sort()
    history = fewer.fitted.history
    assert (len(history), history.n_users, history.user_features.shape[0]) == (len(OTHERS), 239, 239)
    if task != "lists":
        np.testing.assert_array_equal(fewer.predict(OTHERS), model.predict(OTHERS))
        assert fewer.predict([(GONE[0], 41)]) == fewer.predict([("nobody", 41)])
        assert_frame_equal(fewer.oof_table(), model.oof_table().filter(~pl.col("user").is_in(GONE)))
    if task != "ratings":
        lists = fewer.recommend(users)  # Items' counts are a little lower.
        assert len(lists.join(model.recommend(users), ["user", "item"])) > 0.97 * len(lists)
    fewer.report("report.html")
    assert len(fewer.update(RATINGS).fitted.history) == len(RATINGS)


def test_only_the_cached_jobs_of_data_with_that_user_are_deleted():
    def fit(table):
        model = blend.Blend(models=[Baseline()], stacker="linear", validation="random").fit(table)
        return model, set(Path("cache").glob("*.blend-job"))

    _, unrelated = fit(OTHERS)
    fit(RATINGS[:3000])
    model, everything = fit(RATINGS)
    assert len(everything) > 2 * len(unrelated) > 0
    model.forget(GONE[:1])
    assert set(Path("cache").glob("*.blend-job")) == unrelated


def test_forgetting_everyone_or_a_misspelt_id_is_refused():
    model = trained()
    for users, message in (RATINGS["user"], "every rating"), (["USER-007"], "case"):
        with pytest.raises(BlendError, match=message):
            model.forget(users)
    assert len(model.fitted.history) == len(RATINGS)


@pytest.mark.parametrize("retrain", [None, RATINGS])
def test_the_nightly_job_erases_from_the_live_blend_its_backup_and_new_rows(retrain):
    model = blend.Blend(recipe=RECIPE.unfitted(models=[Baseline()]), task="ratings")
    model.fit(RATINGS[:3000], user_features=PEOPLE, item_features=catalogue(range(120))).save("live")
    model.save("live.previous")
    news = {"retired": [41], "item_features": catalogue([500]), "user_features": PEOPLE, "tolerance": 1}
    assert blend.nightly("live", RATINGS[3000:], retrain=retrain, forget=GONE, **news).promoted
    assert not any(holds(folder, user) for folder in ("live", "live.previous") for user in GONE)
    live, lists = blend.load("live"), pl.read_parquet("lists.parquet")
    assert len(live.fitted.history) == len(OTHERS) and len(live.similar([500])) == 10
    assert 41 not in lists["item"] and GONE[0] not in lists["user"] and live.fitted.retired == ["41"]


def test_a_failed_night_still_erases_and_retires():
    blend.Blend(models=[Baseline()], stacker=None).fit(RATINGS[:3000]).save("live")
    shutil.copytree("live", "live.previous")
    assert not blend.nightly("live", RATINGS[3000:].with_columns(rating=1), forget=GONE, retired=[41]).passed
    assert not any(holds(folder, GONE[0]) for folder in ("live", "live.previous"))
    assert 41 not in pl.read_parquet("lists.parquet")["item"]

"""An artifact of each released format still opens, whole, and predicts what it did when it was saved.

The archives hold generated ratings. `format-N.zip` has every built-in model and stacker, and
`lists-format-N.zip` every ranker and list stacker. Never remake one: when the format changes, add the next
with `PYTHONPATH=tests/support python tests/test_released_artifacts.py tests/released/format-N.zip`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl
import pytest
from own_models import EASE
from planted_events import planted_events
from polars.testing import assert_frame_equal

import base_models
import blend
from base_models.core import component
from blend import stackers
from blend.outside import Stack

RELEASED = Path(__file__).parent / "released"


def assert_scores_as_saved(model, folder):
    expected = pl.read_parquet(folder / "scores.parquet")
    pairs = expected.select("user", "item", "timestamp")
    scores = model.predict_table(pairs, explain=True, interval=0.9 if "lower" in expected else None)
    assert_frame_equal(scores, expected, abs_tol=1e-4)


def assert_serves_visitors_updates_and_forgets(model):
    assert model.visitor([1, 2], [5, 2]).recommend(3, why=True).height == model.similar([1], 3).height == 3
    assert model.update([(999, 1, 5)]).forget([2]).recommend([999], 3).height == 3


@pytest.mark.parametrize("archive", sorted(RELEASED.glob("format-*.zip")), ids=lambda path: path.stem)
def test_a_blend_opens_whole_and_predicts_the_same(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    model = blend.load(tmp_path / "artifact")
    assert_scores_as_saved(model, tmp_path)
    if (lists := tmp_path / "lists.parquet").exists():
        assert_frame_equal(
            model.recommend(range(1, 6), 3, rank="rating").drop("score", "title", strict=False),
            pl.read_parquet(lists),
            abs_tol=1e-4,
        )
    model.save(tmp_path / "again")
    assert_scores_as_saved(blend.load(tmp_path / "again"), tmp_path)
    if (oof := model.oof_) is not None:
        assert stackers.Linear().fit(oof).predict(oof).shape == oof.targets.shape
        assert (oof.statuses % 2 == (oof.feature("user_count") == 0)).all()
        assert (
            f"{model.leaderboard_.filter(role='stacker', used=True)['rmse'].item():.4f}"
            in model._repr_html_()
        )
    assert_serves_visitors_updates_and_forgets(model)


@pytest.mark.parametrize("archive", sorted(RELEASED.glob("lists-*.zip")), ids=lambda path: path.stem)
@pytest.mark.parametrize("stacker", ["lambdarank", "listnet"])
def test_a_blend_of_lists_opens_whole_and_lists_the_same(archive, stacker, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    model = blend.load(tmp_path / stacker)
    assert_frame_equal(
        model.recommend(range(9), 3), pl.read_parquet(tmp_path / f"{stacker}.parquet"), abs_tol=1e-3
    )
    assert model.leaderboard_.filter(role="stacker", used=True)["name"].item() == stacker
    assert_serves_visitors_updates_and_forgets(model)


def test_a_format_1_blend_refits_with_its_recipe(tmp_path, generated):
    shutil.unpack_archive(RELEASED / "format-1-future-own-model.zip", tmp_path)
    model = blend.load(tmp_path / "artifact")
    recipe = model.fitted.recipe
    assert model.fit(generated[0]).fitted.recipe == recipe


def test_a_stack_opens_and_predicts_the_same(tmp_path):
    shutil.unpack_archive(RELEASED / "stack-format-1.zip", tmp_path)
    expected = pl.read_parquet(tmp_path / "scores.parquet").sort("id")
    predictions = Stack.load(tmp_path / "stack").predict(expected.drop("prediction"))
    assert_frame_equal(predictions, expected.select("id", "prediction"))


def test_a_users_class_never_loads_as_a_later_built_in(tmp_path, monkeypatch):
    shutil.unpack_archive(RELEASED / "format-1-future-own-model.zip", tmp_path)
    monkeypatch.setitem(component._built_in, "EASE", base_models.Baseline)
    assert type(blend.load(tmp_path / "artifact").models_["EASE"]) is EASE
    monkeypatch.delitem(component._users_own, "EASE")
    with pytest.raises(blend.BlendError, match="Unknown model 'EASE'"):
        blend.load(tmp_path / "artifact")


def small_built_ins(family):
    kinds = [getattr(base_models, name) for name in base_models.__all__]
    kinds = [kind for kind in kinds if isinstance(kind, type) and family in kind.__mro__[1:]]
    small = {"n_factors": 4, "n_epochs": 8}
    return [kind(**{key: small[key] for key in small if key in kind.setting_names()}) for kind in kinds]


def make_lists_archive(archive):
    events = planted_events()
    ratings = pl.DataFrame(
        {"user": events.users, "item": events.items, "rating": events.values, "timestamp": events.times}
    )
    attributes = {
        f"{side}_features": ratings.select(pl.col(side).unique().sort()).with_columns(
            group=pl.format("g{}", pl.col(side) % 3)
        )
        for side in ("user", "item")
    }
    with tempfile.TemporaryDirectory() as folder:
        for stacker in "lambdarank", "listnet":  # The first holds a `Softmax`.
            rankers = small_built_ins(base_models.Ranker)
            model = blend.Blend(rankers=rankers, stacker=stacker, validation="next", cache=False)
            model.fit(ratings, **attributes).save(Path(folder) / stacker)
            model.recommend_file(Path(folder) / f"{stacker}.parquet", range(9), 3)
        shutil.make_archive(archive.removesuffix(".zip"), "zip", folder)


def make_archive(archive):
    models = small_built_ins(base_models.Model)
    members = [
        stackers.Mean(),
        stackers.Greedy(),
        stackers.Linear(),
        stackers.Binned(),
        stackers.FeatureWeighted(),
    ]
    members += [
        stackers.GBDT(n_trees=3, max_depth=2),
        stackers.Bagged(stacker=stackers.Neural(hidden=(4,)), n_bags=1),
    ]
    recipe = blend.Recipe(models=models, stacker=stackers.Combined(stackers=members), held_out_rows=400)
    ratings = blend.generate_ratings(1540, 60, 50)
    model = blend.Blend(recipe=recipe, validation="random", cache=False).fit(ratings.head(1500))
    # Training keeps only the members that gain, and the archive needs them all.
    combined = model.fitted.ensemble.stacker.members_[0]
    combined.members_ = [member.fit(model.oof_) for member in members]
    combined.weights_ = pl.repeat(1 / len(members), len(members), eager=True).to_numpy()
    pairs = ratings.tail(40).drop("rating")
    pairs = pl.concat(
        [pairs, pairs.with_columns(pl.col("user") + 20, timestamp=None)], how="vertical_relaxed"
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "artifact")
        model.predict_file(pairs, Path(folder) / "scores.parquet", explain=True, interval=0.9)
        shutil.make_archive(archive.removesuffix(".zip"), "zip", folder)


if __name__ == "__main__":
    make_archive(sys.argv[1])
    make_lists_archive(sys.argv[1].replace("format-", "lists-format-"))

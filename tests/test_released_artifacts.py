"""An artifact of each released format still opens, whole, and predicts what it did when it was saved.

The archives hold blends of generated ratings with every built-in model and stacker. Never remake one:
add another, with `python tests/test_released_artifacts.py ARCHIVE.zip`, when the format changes.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import base_models
import blend
from blend import stackers

ARCHIVES = sorted((Path(__file__).parent / "released").glob("*.zip"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_opens_and_predicts_the_same(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    model, expected = blend.load(tmp_path / "artifact"), pl.read_parquet(tmp_path / "scores.parquet")
    scores = model.predict_table(expected.select("user", "item", "timestamp"), explain=True, interval=0.9)
    assert_frame_equal(scores, expected, abs_tol=1e-3)
    for stacker in model.fitted.ensemble.blenders["main"].stacker_.members_:
        assert stacker.predict(model.oof_).shape == model.oof_.targets.shape
    assert model.update([(999, 1, 5)]).recommend([999], 3).height == 3


def make_archive(archive):
    kinds = [getattr(base_models, name) for name in base_models.__all__]
    kinds = [kind for kind in kinds if isinstance(kind, type) and base_models.Model in kind.__mro__[1:]]
    small = {"n_factors": 4, "n_epochs": 8}
    models = [kind(**{key: small[key] for key in small if key in kind.setting_names()}) for kind in kinds]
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
    committee = model.fitted.ensemble.blenders["main"].stacker_
    committee.members_ = [member.fit(model.oof_) for member in members]
    committee.weights_ = pl.repeat(1 / len(members), len(members), eager=True).to_numpy()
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

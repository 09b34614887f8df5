"""What a new process loads, which is most of a short command's time."""

import subprocess
import sys

import polars as pl

import blend
from base_models import BayesianMF, ItemKNN, TemporalMF
from blend.stackers import GBDT, Combined, Neural

COMMAND = """
import atexit, sys
from blend.cli import main
atexit.register(lambda: print(*sys.modules, f"runtime={sys.modules['numba'].core.runtime.rtsys._init}"))
main()
"""
DESCRIBE = """
import dataclasses, inspect
from base_models import ItemKNN, JointKNN, UserKNN
ItemKNN()
print(inspect.signature(UserKNN).parameters["n_neighbors"].default, dataclasses.fields(JointKNN)[-1].name)
"""


def printed(code, *arguments, **options):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout.split()


def test_scoring_a_pair_loads_neither_the_compiler_nor_what_only_training_needs(generated, tmp_path):
    models = [BayesianMF(n_epochs=12), ItemKNN(), TemporalMF(n_epochs=2)]
    stacker = Combined(stackers=[Neural(n_epochs=1), GBDT(n_trees=5)])
    model = blend.Blend(models, stacker, "random").fit(generated[0])
    model.save(tmp_path / "model")
    generated[1].head(1).write_csv(tmp_path / "one.csv")
    expected = model.predict(tmp_path / "one.csv")
    loaded = set(printed(COMMAND, "score", "model", "one.csv", "-o", "out.csv", cwd=tmp_path))
    assert pl.read_csv(tmp_path / "out.csv")["prediction"].to_list() == expected.tolist()
    assert "runtime=False" in loaded
    assert not loaded & {"yaml", "blend.training.planning", "blend.serving.lists.lister", "blend.report"}
    assert not loaded & {"numba.np.arrayobj", "scipy.sparse", "scipy.linalg", "joblib", "lightgbm", "sklearn"}


def test_training_loads_no_scikit_learn_unless_a_users_model_may_need_lightgbms_estimators(
    generated, tmp_path
):
    generated[0].head(2000).write_csv(tmp_path / "ratings.csv")
    arguments = "train", "ratings.csv", "--recipe", "fast", "--stacker", "gbdt"
    loaded = set(printed(COMMAND, *arguments, cwd=tmp_path))
    assert "lightgbm" in loaded
    assert not loaded & {"sklearn", "pandas"}
    own_model = "from base_models import Baseline\nclass Own(Baseline): pass"
    assert "sklearn.base" in printed(own_model + COMMAND, *arguments, cwd=tmp_path)


def test_a_class_that_was_never_used_shows_its_own_settings():
    assert printed(DESCRIBE) == ["50", "n_sweeps"]

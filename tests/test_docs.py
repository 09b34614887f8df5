"""The examples in the README, the docs and `pipelines/` run as written."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import blend
from blend.training.recipe import read_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.fixture(autouse=True)
def example_files(generated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generated[0].head(4000).write_csv("ratings.csv")
    generated[1].write_csv("test.csv")
    generated[1].drop("rating").write_csv("pairs.csv")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page):
    Path("example.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    assert "blend" in "".join(blocks(page, "python"))
    runpy.run_path("example.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_have_their_options(page, command):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
    for name, rest in re.findall(r"^blend (\w+)([^#\n]*)", "\n".join(blocks(page, "sh")), re.MULTILINE):
        status, usage, _ = command(name, "--help")
        assert status == 0
        assert set(re.findall(r"--[a-z-]+", rest)) <= set(re.findall(r"--[a-z-]+", usage))


def test_example_recipes_are_valid():
    Path("example.toml").write_text(blocks(ROOT / "docs/training.md", "toml")[0])
    for path in ["example.toml", *ROOT.glob("pipelines/recipes/*.toml")]:
        assert len(read_recipe(path).models) > 1


def test_the_example_recipe_of_lists_is_valid():
    Path("example.toml").write_text(blocks(ROOT / "docs/lists.md", "toml")[0])
    assert [ranker.label for ranker in read_recipe("example.toml").rankers] == ["Popularity", "neighbours"]


def test_a_users_own_model_is_scored_through_its_entry_point():
    page = ROOT / "docs/own-model.md"
    (model_code, training_code), (declaration,) = blocks(page, "python"), blocks(page, "toml")
    installed = Path("site/my_models-1.0.dist-info")
    installed.mkdir(parents=True)
    Path("site/my_models.py").write_text(model_code)
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: my-models\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(
        declaration.replace("project.entry-points.", "").replace('"', "")
    )
    exec(training_code, namespace := runpy.run_path("site/my_models.py"))

    scoring = [
        sys.executable,
        "-m",
        "blend",
        "score",
        "artifacts/mine",
        "pairs.csv",
        "-o",
        "out.csv",
        "--explain",
    ]
    subprocess.run(scoring, env=os.environ | {"PYTHONPATH": os.pathsep.join(["site", str(ROOT)])}, check=True)
    scores = pl.read_csv("out.csv")
    assert "prediction_ShrunkItemMean" in scores.columns
    np.testing.assert_array_equal(scores["prediction"], namespace["model"].predict("pairs.csv"))


def run_script(name, *arguments):
    runpy.run_path(str(ROOT / "pipelines" / name))["main"](*arguments)


def test_the_scripts_train_evaluate_and_score(capsys):
    run_script("train.py", "ratings.csv", "model", "fast")
    run_script("batch_score.py", "model", "pairs.csv", "out.parquet")
    capsys.readouterr()
    run_script("evaluate.py", "model", "test.csv")
    errors = pl.read_parquet("out.parquet")["prediction"] - pl.read_csv("test.csv")["rating"]
    assert json.loads(capsys.readouterr().out)["rmse"] == pytest.approx((errors**2).mean() ** 0.5)


def test_each_step_of_the_ladder_gains(capsys):
    blend.generate_ratings(50_000).write_parquet("many.parquet")
    run_script("ladder.py", "many.parquet")
    errors = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(errors) == 5
    assert errors == sorted(errors, reverse=True)

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import blend

RECIPE = "stacker = 'linear'\nn_folds = 3\nmodels = ['Baseline', 'BiasedMF']"


@pytest.fixture(scope="module")
def folder(generated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    generated[0].write_csv(folder / "train.csv")
    generated[1].with_row_index("note").write_csv(folder / "test.csv")
    (folder / "recipe.toml").write_text(RECIPE)
    blend.Blend(recipe=folder / "recipe.toml").fit(folder / "train.csv").save(folder / "model")
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_train_then_score_equals_the_api(command):
    status, out, _ = command("train", "train.csv", "-o", "trained", "--recipe", "recipe.toml", "--json")
    assert (status, json.loads(out)["recipe"]["validation"]) == (0, "latest")
    assert command("score", "trained", "test.csv", "-o", "scores.csv")[0] == 0
    scores = pl.read_csv("scores.csv")
    assert scores.drop("prediction", "status").equals(pl.read_csv("test.csv"))
    np.testing.assert_array_equal(scores["prediction"], blend.load("model").predict("test.csv"))


def test_like_chooses_the_validation(command):
    out = command(
        "train", "train.csv", "-o", "like", "--recipe", "recipe.toml", "--like", "test.csv", "--json"
    )[1]
    assert json.loads(out)["recipe"]["validation"] == "random"


def test_check_inspect_and_update(command):
    found = json.loads(command("check", "train.csv", "--json")[1])
    assert (found["ratings"], found["users"], found["items"]) == (8000, 249, 120)
    assert "GB" in command("check", "train.csv")[1]
    assert command("update", "model", "test.csv", "-o", "updated")[0] == 0
    assert "9,000 ratings" in command("inspect", "updated")[1]


def test_tune_writes_a_recipe_that_trains(command):
    tuning = (
        "tune",
        "train.csv",
        "-o",
        "tuned.toml",
        "--recipe",
        "recipe.toml",
        "--try",
        "Baseline.user_reg=1,9",
    )
    assert "user_reg=9" in command(*tuning)[1]
    assert command("train", "train.csv", "-o", "tuned", "--recipe", "tuned.toml")[0] == 0


def test_max_unknown_is_a_gate(command, folder):
    (folder / "new.csv").write_text("user,item\nnobody,1\n1,1\n")
    status, _, err = command("score", "model", "new.csv", "-o", "gated.csv", "--max-unknown", "0.1")
    assert (status, "50.00%" in err, (folder / "gated.csv").exists()) == (1, True, False)
    assert (
        json.loads(command("score", "model", "new.csv", "-o", "gated.csv", "--json")[1])["unknown_user"] == 1
    )


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("train missing.csv", "missing.csv"),
        ("train train.csv --recipie fast", "--recipe"),
        ("train train.csv -o .", "not an artifact"),
        ("train train.csv --jobs 0", "at least 1"),
        ("train train.csv --rating stars", "stars"),
        ("score model test.csv -o test.csv", "input"),
        ("score model test.csv -o model/manifest.json", "manifest.json"),
        ("score model test.csv -o out.csv --interval 90", "between 0 and 1"),
        ("score nowhere test.csv -o out.csv", "nowhere"),
        ("update model test.csv -o model", "input"),
        ("inspect train.csv", "train.csv"),
        ("tune train.csv -o r.toml --try Baseline", "--try"),
    ],
)
def test_a_refusal_is_a_message_and_status_2(command, arguments, message):
    status, out, err = command(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err


def test_help_loads_no_numerical_library():
    code = "import sys, blend.cli.commands; sys.exit(bool({'numpy', 'polars'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_demo_says_that_its_ratings_are_generated(command):
    status, out, err = command("demo", "--json")
    assert (status, "generated" in err, "The list for one user" in err) == (0, True, True)
    assert json.loads(out)["rmse"] < 1


def test_unrated_and_encoding_are_options_and_formulas_stay_text(command, folder, generated):
    marked = generated[0].with_columns(
        item=pl.when(pl.col("item") == 1).then(pl.lit("=SUM(A1)")).otherwise(pl.format("影片{}", "item")),
        rating=pl.when(pl.int_range(8000) % 1000 == 0).then(99).otherwise("rating"),
    )
    (folder / "marked.csv").write_bytes(marked.write_csv().encode("gbk"))
    training = "train", "marked.csv", "-o", "marked", "--recipe", "recipe.toml", "--encoding", "gbk"
    status, _, err = command(*training)
    assert (status, "--unrated 99" in err) == (2, True)
    assert json.loads(command(*training, "--unrated", "99", "--json")[1])["data"]["skipped"] == 8
    assert "written as text" in command("recommend", "marked", "-n", "200", "-o", "lists.csv")[2]
    assert {"'=SUM(A1)", "影片2"} <= set(pl.read_csv("lists.csv")["item"])
    assert (
        json.loads(command("score", "marked", "lists.csv", "-o", "again.csv", "--json")[1])["unknown_share"]
        == 0
    )

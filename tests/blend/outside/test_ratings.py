"""Folds go out to Surprise, and its predictions come back into a stack or a blend."""

import json

import numpy as np
import polars as pl
import pytest
import surprise
from sklearn.linear_model import RidgeCV

import blend
from base_models import Baseline
from blend import Blend, BlendError, Recipe, export_folds, stack

RATINGS = blend.generate_ratings(14_000, 500, 400)
TRAIN, TEST = RATINGS.head(12_000), RATINGS.tail(2000)
RECIPE = Recipe(models=[Baseline()], n_folds=4)
ALGORITHMS = {
    "svd": surprise.SVD(n_factors=20, random_state=0),
    "nmf": surprise.NMF(n_epochs=30, random_state=0),
    "biases": surprise.BaselineOnly(verbose=False),
}


def predicted(name, train, *tables):
    rows = [(*row, None) for row in train.select("user", "item", pl.col("rating").cast(float)).iter_rows()]
    model = ALGORITHMS[name].fit(surprise.Dataset(surprise.Reader()).construct_trainset(rows))
    return [
        table.with_columns(
            est=np.array([model.predict(*pair).est for pair in table["user", "item"].iter_rows()])
        )
        for table in tables
    ]


def out_of_fold(name, folds):
    parts = []
    for k in range(folds["fold"].max() + 1):
        trains = pl.col(f"train_{k}") == 1 if "train_0" in folds.columns else pl.col("fold") != k
        parts += predicted(name, folds.filter(trains), folds.filter(fold=k))
    return pl.concat(parts)


@pytest.fixture(scope="module")
def files():
    """Out-of-fold, in-sample and test predictions, each by name."""
    folds = export_folds(TRAIN, validation="random", recipe=RECIPE)
    whole = {name: predicted(name, TRAIN, TRAIN, TEST) for name in ALGORITHMS}
    oof = {name: out_of_fold(name, folds) for name in ALGORITHMS}
    return oof, *({name: whole[name][part] for name in ALGORITHMS} for part in (0, 1))


def stacked(oof, test):
    return stack(TRAIN, on="user,item", target="rating", oof=oof, test=test, stacker="linear")


def blended(validation, outside, **options):
    return Blend(recipe=RECIPE, stacker="linear", validation=validation).fit(
        TRAIN, outside=outside, **options
    )


def rmse(predictions):
    return np.sqrt(np.mean((np.asarray(predictions) - TEST["rating"].to_numpy()) ** 2))


def test_the_stack_beats_its_models_and_matches_ridge(files):
    oof, _, test = files
    result = TEST.join(stacked(oof, test).predictions, on=["user", "item"], maintain_order="left")
    held, later = (np.column_stack([table["est"] for table in side.values()]) for side in (oof, test))
    assert rmse(result["prediction"]) < min(rmse(column) for column in later.T)
    assert rmse(result["prediction"]) < rmse(RidgeCV().fit(held, oof["svd"]["rating"]).predict(later)) + 1e-3


@pytest.mark.parametrize("name, other", [("svd", "nmf"), ("nmf", "biases"), ("biases", "nmf")])
def test_one_in_sample_file_of_two_is_caught(files, name, other):
    oof, in_sample, test = files
    with pytest.raises(BlendError, match=rf"^oof table {name} looks in-sample[^\n]*\nTo go on"):
        stacked({name: in_sample[name], other: oof[other]}, {name: test[name], other: test[other]})


@pytest.mark.parametrize("scheme", ["random", "latest", "future"])
def test_exported_folds_are_the_blends_own(scheme):
    folds = export_folds(TRAIN.reverse(), validation=scheme, recipe=RECIPE, random_state=3)
    model = Blend(recipe=RECIPE, stacker="mean", validation=scheme, random_state=3).fit(TRAIN)
    oof, fitted = model.oof_, model.fitted
    held = pl.DataFrame({"user": fitted.users.decode(oof.users), "item": fitted.items.decode(oof.items)})
    assert (
        held.join(folds, on=["user", "item"], maintain_order="left")["fold"].to_list() == oof.folds.tolist()
    )
    assert folds.select(TRAIN.schema.names()).sort("user", "item").equals(TRAIN.sort("user", "item"))
    if scheme == "random":
        assert folds["fold"].value_counts()["count"].to_list() == [3000] * 4
    else:
        assert not any(folds.filter(fold=k)[f"train_{k}"].sum() for k in set(oof.folds))


@pytest.mark.parametrize("scheme", ["random", "latest", "future"])
def test_outside_files_join_a_blend(files, scheme, tmp_path):
    folds = export_folds(TRAIN, validation=scheme, recipe=RECIPE)
    out_of_fold("svd", folds).reverse().write_csv(tmp_path / "svd_oof.csv")
    files[2]["svd"].reverse().write_csv(tmp_path / "test_svd.csv")
    blended(scheme, [tmp_path / "svd_oof.csv"]).save(tmp_path / "model")
    model = blend.load(tmp_path / "model")
    table = model.predict_table(TEST, explain=True, outside=[tmp_path / "test_svd.csv"])
    np.testing.assert_allclose(table["prediction_svd"], files[2]["svd"]["est"])
    assert rmse(table["prediction"]) < rmse(table["prediction_Baseline"]) + 0.01
    with pytest.raises(BlendError, match="also an input"):
        model.predict_file(TEST, tmp_path / "test_svd.csv", outside={"svd": tmp_path / "test_svd.csv"})
    with pytest.raises(BlendError, match="also needs outside predictions from: svd"):
        model.predict(TEST)
    with pytest.raises(BlendError, match=r"test_svd.csv lacks 5 pair\(s\), such as user="):
        model.predict(TRAIN.head(5), outside=[tmp_path / "test_svd.csv"])


def test_a_blend_refuses_missing_keys_before_it_trains(files, monkeypatch):
    monkeypatch.setattr(Baseline, "_fit", lambda *_: pytest.fail("A model was trained."))
    with pytest.raises(BlendError, match=r"oof table svd lacks 3 pair.*blend folds --validation random"):
        blended("random", {"svd": files[0]["svd"].slice(3)})
    with pytest.raises(BlendError, match="train with --validation random"):
        blended("latest", {"svd": files[0]["svd"]})


def test_a_blend_refuses_an_in_sample_file_unless_allowed(files):
    with pytest.raises(BlendError, match="oof table svd looks in-sample"):
        blended("random", {"svd": files[1]["svd"], "nmf": files[0]["nmf"]})
    assert "svd" in blended("random", {"svd": files[1]["svd"]}, allow_suspect=True).oof_.model_names


def test_the_folds_command(command, tmp_path):
    TRAIN.rename({"user": "who"}).write_csv(tmp_path / "ratings.csv")
    options = "--user", "who", "--validation", "random", "--seed", 2, "--json"
    status, out, _ = command("folds", tmp_path / "ratings.csv", "-o", tmp_path / "folds.csv", *options)
    assert (status, json.loads(out)["held_out"]) == (0, len(TRAIN))
    assert pl.read_csv(tmp_path / "folds.csv").equals(
        export_folds(TRAIN, validation="random", random_state=2)
    )

"""Metrics, weights and groups, and prediction files as people keep them."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score

from blend import BlendError
from blend.outside import Stack, stack

N, N_TEST = 3000, 1500
RNG = np.random.default_rng(0)
IDS, SIGNAL = np.arange(N + N_TEST), RNG.normal(size=N + N_TEST)
SCORES = {name: SIGNAL + RNG.normal(0, noise, len(IDS)) for name, noise in [("a", 0.4), ("b", 0.5), ("c", 1)]}
PRICES = {name: 20 + 3 * own for name, own in SCORES.items()}
PRICE = 20 + 3 * SIGNAL + RNG.normal(0, 2, len(IDS))
CHANCES = {name: expit(3 * own).round(2) for name, own in SCORES.items()}
LIKED = (RNG.random(len(IDS)) < expit(3 * SIGNAL)).astype(int)


def table(rows=slice(N), **columns):
    return pl.DataFrame({"id": IDS, **columns})[rows]


def run(y=PRICE, models=PRICES, truth=None, **options):
    given = {"oof": table(**models), "test": table(slice(N, None), **models), "on": "id", "target": "y"}
    return stack(table(y=y) if truth is None else truth, **given | {"stacker": "linear"} | options)


def blended(*arguments, **options):
    return run(*arguments, **options).predictions["prediction"].to_numpy()


EXPECTED = blended()


@pytest.mark.parametrize("y", [LIKED, LIKED == 1, np.where(LIKED, "Yes", "no")])
def test_probabilities_of_a_binary_target_are_stacked_for_log_loss(y):
    result = run(y, CHANCES)
    chances = result.predictions["prediction"].to_numpy()
    assert result.describe()["metric"] == "logloss"
    assert 0 < chances.min() < chances.max() < 1
    assert log_loss(LIKED[N:], chances) < min(log_loss(LIKED[N:], own[N:]) for own in CHANCES.values())


def test_auc_takes_any_scores_and_log_loss_does_not():
    mixed = {"a": CHANCES["a"], "b": 100 * SCORES["b"], "c": SCORES["c"]}
    assert roc_auc_score(LIKED[N:], blended(LIKED, mixed, metric="auc")) > roc_auc_score(
        LIKED[N:], SCORES["a"][N:]
    )
    with pytest.raises(BlendError, match="outside 0 to 1"):
        run(LIKED, mixed, metric="logloss")


def test_mae_on_a_skewed_target_beats_the_best_input_and_the_squared_error():
    y = PRICE + np.random.default_rng(1).lognormal(0, 1.5, len(IDS))
    errors = [mean_absolute_error(y[N:], own) for own in (blended(y, metric="mae"), blended(y))]
    assert errors[0] < 0.97 * min(errors[1], mean_absolute_error(y[N:], PRICES["a"][N:]))


@pytest.mark.parametrize(
    ("y", "models", "options"),
    [
        (IDS % 3, CHANCES, {}),
        (IDS % 3, CHANCES, {"metric": "auc"}),
        (np.array(["cat", "dog", "fox"])[IDS % 3], CHANCES, {}),
        (LIKED, {name: own / sum(PRICES.values()) for name, own in PRICES.items()}, {}),
    ],
)
def test_several_classes_are_refused(y, models, options):
    with pytest.raises(BlendError, match="against the rest"):
        run(y, models, **options)


def test_both_columns_of_predict_proba_are_one_model():
    both = {"p0": 1 - CHANCES["a"], "p1": CHANCES["a"]}
    np.testing.assert_allclose(blended(LIKED, both), blended(LIKED, {"a": CHANCES["a"]}))


def test_rows_count_by_their_weights():
    counted = IDS % 2
    result = run(truth=table(y=PRICE + 2 * (1 - counted), w=counted), weight="w")
    np.testing.assert_allclose(result.predictions["prediction"], EXPECTED, atol=0.5)
    expected = np.abs(PRICES["a"] - PRICE)[1:N:2].mean()
    assert result.leaderboard.filter(name="a")["mae"].item() == pytest.approx(expected)
    with pytest.raises(BlendError, match="negative"):
        run(truth=table(y=PRICE, w=counted - 0.5), weight="w")


def test_a_stacker_gets_no_credit_for_memorising_groups():
    shop, rng = IDS % 20, np.random.default_rng(2)
    models = {"a": PRICES["a"], "b": 20 + rng.normal(0, 3, 20)[shop]}
    truth = table(y=PRICE + rng.normal(0, 5, 20)[shop], shop=shop)
    boards = (run(models=models, truth=truth, stacker="gbdt", group=name) for name in (None, "shop"))
    mixed, apart = (each.leaderboard.filter(name="gbdt")["rmse"].item() for each in boards)
    assert mixed < 0.95 * apart


@pytest.mark.parametrize("suffix", ["npy", "csv", "txt"])
def test_files_with_no_key_pair_by_row_only_when_asked(tmp_path, suffix):
    save = {
        "npy": np.save,
        "csv": lambda path, own: pl.DataFrame({"pred": own}).write_csv(path),
        "txt": np.savetxt,
    }[suffix]
    order = np.random.default_rng(0).permutation(N)
    for name, own in PRICES.items():
        save(tmp_path / f"oof_{name}.{suffix}", own[order])
        save(tmp_path / f"test_{name}.{suffix}", own[N:])
    options = {"truth": table(y=PRICE)[order], "oof": tmp_path, "test": tmp_path}
    np.testing.assert_allclose(blended(**options, by_row=True), EXPECTED)
    with pytest.raises(BlendError, match="--by-row"):
        run(**options)


@pytest.mark.parametrize(
    ("held", "tested", "message"),
    [
        (slice(N - 1), slice(N, None), "2,999 rows"),
        (slice(N - 1, None, -1), slice(N, None), "shuffled"),
        (slice(N), slice(None, N - 1, -1), "shuffled"),
    ],
)
def test_rows_that_do_not_line_up_stop_the_stack(held, tested, message):
    oof = {name: own[:N] for name, own in PRICES.items()} | {"b": PRICES["b"][held]}
    test = {name: own[N:] for name, own in PRICES.items()} | {"b": PRICES["b"][tested]}
    with pytest.raises(BlendError, match=message):
        stack(PRICE[:N], oof=oof, test=test, by_row=True, stacker="linear")


def test_a_file_a_fold_and_a_test_column_a_fold(tmp_path):
    for name, own in PRICES.items():
        for fold in range(3):
            table(slice(fold, N, 3), pred=own).write_csv(tmp_path / f"oof_{name}_fold{fold}.csv")
        folds = {f"fold_{fold}": own + fold - 1 for fold in range(3)}
        table(slice(N, None), **folds).write_csv(tmp_path / f"test_{name}.csv")
    np.testing.assert_allclose(blended(oof=tmp_path, test=tmp_path), EXPECTED)


def test_submissions_beside_their_out_of_fold_files(tmp_path):
    for number, own in enumerate(PRICES.values(), 9):
        table(pred=own).write_csv(tmp_path / f"oof_{number}.csv")
        table(slice(N, None), y=own).write_csv(tmp_path / f"sub_{number}.csv")
    np.testing.assert_allclose(blended(oof=tmp_path, test=tmp_path), EXPECTED)


def test_columns_are_picked_by_name():
    np.testing.assert_allclose(blended(models=PRICES | {"age": IDS % 70}, columns="a,b,c"), EXPECTED)
    with pytest.raises(BlendError, match="'d'"):
        run(columns=["a", "d"])


@pytest.mark.parametrize("error", [np.abs, np.square, np.negative])
def test_an_error_column_is_no_model(error):
    leak = error(PRICES["a"] - PRICE)
    np.testing.assert_allclose(blended(oof=table(**PRICES, extra=leak)), EXPECTED)
    with pytest.raises(BlendError, match="gives the target away"):
        run(oof={"models": table(**PRICES), "extra": table(extra=leak)}, test=())


def test_rows_that_no_fold_filled_fail_the_audit():
    with pytest.raises(BlendError, match="fold"):
        run(oof=table(**PRICES | {"b": PRICES["b"] * (IDS >= 120)}))


def test_the_blends_own_rows_are_out_of_fold_and_feed_a_further_level(tmp_path):
    def written(y):
        run(y, oof_output=tmp_path / "level.csv")
        return pl.read_csv(tmp_path / "level.csv")

    changed, plain = written(PRICE + 5 * (IDS == 7)), written(PRICE)
    assert plain["id"].to_list() == list(range(N))
    assert changed["prediction"][7] == pytest.approx(plain["prediction"][7], abs=1e-9)
    assert run(oof=plain, test=()).weights == pytest.approx({"prediction": 1}, abs=0.03)


def test_a_saved_stack_keeps_its_metric_and_has_a_report(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    table(y=LIKED, w=IDS % 3).write_csv("truth.csv")
    table(**CHANCES).write_csv("oof.csv")
    options = "--truth truth.csv --on id --target y --oof oof.csv --metric auc --weight w --stacker greedy"
    status, out, _ = command("stack", *options.split(), "--save", "saved", "--json")
    assert (status, json.loads(out)["metric"]) == (0, "auc")
    direct = run(models=CHANCES, truth="truth.csv", metric="auc", weight="w", stacker="greedy")
    assert Stack.load("saved").predict(table(slice(N, None), **CHANCES)).equals(direct.predictions)
    assert command("report", "saved", "-o", "page.html")[0] == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "AUC" in page
    assert "Blending paid" in page

import json

import numpy as np
import polars as pl
import pytest

from blend import BlendError
from blend.outside import Stack, stack

N, N_TEST = 3000, 1500
RNG = np.random.default_rng(0)
PARTS = RNG.normal(size=(3, N + N_TEST))
TARGET = PARTS.sum(axis=0) + RNG.normal(size=N + N_TEST)
MODELS = {"a": PARTS[0] + 0.6 * PARTS[1], "b": PARTS[1] + 0.3, "c": PARTS[2] + 0.3 * PARTS[0]}
IDS = np.arange(N + N_TEST)
TRUTH = pl.DataFrame({"id": IDS[:N], "y": TARGET[:N]})


def split(models):
    tables = {name: pl.DataFrame({"id": IDS, "pred": values}) for name, values in models.items()}
    return {name: t.head(N) for name, t in tables.items()}, {
        name: t.tail(N_TEST) for name, t in tables.items()
    }


OOF, TEST = split(MODELS)


def run(oof=OOF, test=TEST, truth=TRUTH, **options):
    return stack(truth, oof=oof, test=test, **{"on": "id", "target": "y", "stacker": "linear"} | options)


EXPECTED = run().predictions


def shuffled(table, seed):
    return table.sample(fraction=1, shuffle=True, seed=seed)


def write(folder, tables, pattern):
    folder.mkdir(exist_ok=True)
    for seed, (name, table) in enumerate(tables.items()):
        shuffled(table, seed).write_csv(folder / pattern.format(name))
    return [folder / pattern.format(name) for name in tables]


def test_the_linear_stack_is_least_squares():
    design = np.column_stack([np.ones(len(IDS)), *MODELS.values()])
    oracle = design[N:] @ np.linalg.lstsq(design[:N], TARGET[:N])[0]
    assert EXPECTED["id"].to_list() == IDS[N:].tolist()
    np.testing.assert_allclose(EXPECTED["prediction"], oracle, atol=0.05)


def test_every_stacker_runs_and_no_order_changes_the_result():
    few = TRUTH.head(600)
    first = run(stacker=None, truth=few)
    oof, test = ({name: shuffled(side[name], ord(name)) for name in "cab"} for side in (OOF, TEST))
    again = run(oof, dict(reversed(test.items())), shuffled(few, 1), stacker=None, n_jobs=1)
    assert again.predictions.equals(first.predictions)
    assert again.leaderboard.equals(first.leaderboard)
    simple = {"linear", "non_negative", "greedy", "single"}
    stackers = simple | {"binned", "feature_weighted", "gbdt", "neural", "combined"}
    assert set(first.leaderboard.filter(role="stacker")["name"]) == stackers


@pytest.mark.parametrize("unit, offset", [(1e-12, 0), (1e15, 0), (1, 1e9)])
def test_any_magnitude(unit, offset):
    oof, test = split({name: values * unit + offset for name, values in MODELS.items()})
    result = run(oof, test, TRUTH.with_columns(pl.col("y") * unit + offset))
    np.testing.assert_allclose(
        (result.predictions["prediction"] - offset) / unit, EXPECTED["prediction"], atol=1e-4
    )


def test_a_large_table_still_gains_from_a_flexible_stacker(monkeypatch):
    monkeypatch.setattr("blend.outside.stacking._FLEXIBLE_CELLS", 33 * 2000)
    monkeypatch.setattr("blend.stackers.splits._MOST_ROWS", 2500)
    curved = TRUTH.with_columns(pl.col("y") + pl.Series(MODELS["a"][:N] ** 2))
    assert run(stacker=None, truth=curved).describe()["stacker"] not in ("linear", "greedy")


def test_only_an_end_where_targets_pile_up_is_clipped():
    assert run().bounds == (-np.inf, np.inf)
    assert run(truth=TRUTH.with_columns(pl.col("y").clip(0))).predictions["prediction"].min() == 0
    assert run(clip=(-1, 1)).predictions["prediction"].abs().max() == 1


def test_wide_files_with_the_target_a_fold_and_an_index(tmp_path):
    wide = pl.DataFrame({"": IDS, "ID": IDS, "fold": IDS % 5, "actual": TARGET, "note": "text"})
    wide.hstack(pl.DataFrame({f"oof_{n}": v for n, v in MODELS.items()})).head(N).write_csv(
        tmp_path / "all.csv"
    )
    submissions = {name: table.rename({"pred": "y"}) for name, table in TEST.items()}
    assert run(tmp_path / "all.csv", submissions).predictions.equals(EXPECTED)


def test_an_unnamed_column_that_is_filled_only_far_down_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("blend.tables.text.BLOCK_SIZE", 1000)
    text = pl.DataFrame({"id": IDS, **MODELS}).head(N).write_csv()
    (path := tmp_path / "all.csv").write_text(text.replace("\n", ",\n").rstrip() + "3.5\n")
    with pytest.raises(BlendError, match=f"line {N + 1}: a value in 'column_"):
        run(path, TEST)


def test_trailing_separators_are_no_models_but_a_named_empty_column_is_refused(tmp_path):
    text = pl.DataFrame({"id": IDS, **MODELS}).head(N).write_csv()
    (path := tmp_path / "all.csv").write_text(text.replace("\n", ",,\n"))
    assert run(path, TEST).predictions.equals(EXPECTED)
    path.write_text(text.replace("\n", ",\n").replace(",\n", ",forest\n", 1))
    with pytest.raises(BlendError, match="'forest' is empty"):
        run(path, TEST)


@pytest.mark.parametrize(
    "oof_folder, oof_name, test_folder, test_name",
    [
        ("all", "{}_oof.csv", "all", "test-{}.csv"),
        ("oof", "{}.csv", "test", "{}.csv"),
        ("oof", "{}_oof.csv", "test", "{}_week_2.csv"),
    ],
)
def test_files_pair_by_name(tmp_path, oof_folder, oof_name, test_folder, test_name):
    write(tmp_path / oof_folder, OOF, oof_name)
    files = write(tmp_path / test_folder, TEST, test_name)
    TRUTH.write_csv(truth := tmp_path / oof_folder / "truth.csv")
    for test in tmp_path / test_folder, files[::-1]:
        assert (
            run(tmp_path / oof_folder, test, truth).predictions["prediction"].equals(EXPECTED["prediction"])
        )


def test_pairing_by_order_is_reported_and_checked():
    oof, (a, b, c) = list(OOF.values()), TEST.values()
    result = run(oof, [a, b, c])
    assert result.predictions.equals(EXPECTED)
    assert sum("by order" in note for note in result.notes) == 3
    with pytest.raises(BlendError, match=r"test table 1 was paired with .* but test table 3 resembles"):
        run(oof, [c, b, a])


@pytest.mark.parametrize(
    "oof, test, message",
    [
        ({"b": OOF["b"].slice(2)}, {}, r"oof table b lacks 2 of the 3,000 keys of the truth, such as id=0"),
        ({"b": pl.concat([OOF["b"], OOF["b"][7]])}, {}, r"oof table b repeats 1 key\(s\), such as id=7"),
        ({}, {"a": TEST["a"].slice(1)}, "test table a lacks 1 of"),
        ({}, {"c": TEST["c"].slice(1)}, "test table c lacks 1 of"),
        ({}, {"a": pl.concat([TEST["a"], TEST["a"][0]])}, "test table a repeats"),
        (
            {"b": OOF["b"].with_columns(pred=pl.col("pred").shift())},
            {},
            "oof table b, row 0: 'pred' is empty",
        ),
        ({"b": OOF["b"].rename({"id": "key"})}, {}, "oof table b: Unknown column 'id'"),
        ({"b": OOF["b"].drop("pred")}, {}, "oof table b has no column of predictions"),
        ({"d": OOF["a"]}, {}, "no predictions for d"),
        ({"d": OOF["a"]}, {"e": TEST["a"]}, "no predictions for d; test table e belongs to no"),
        (
            {},
            {"b": TEST["b"].with_columns(pl.col("pred") * 20)},
            "test table b is distributed unlike oof table b",
        ),
    ],
)
def test_faulty_files_are_named(oof, test, message):
    with pytest.raises(BlendError, match=message):
        run(OOF | oof, TEST | test)


def test_values_sorted_apart_from_their_keys_are_caught():
    oof, test = split({name: PARTS.sum(axis=0) + 0.2 * part for name, part in zip("abc", PARTS, strict=True)})
    test["b"] = test["b"].with_columns(pl.col("pred").sort())
    with pytest.raises(BlendError, match="test table b is distributed unlike"):
        run(oof, test)


@pytest.mark.parametrize("leak", [0.2, 0.7, 1.0])
def test_an_in_sample_column_stops_the_run_unless_allowed(leak):
    honest = PARTS.sum(axis=0) + 0.3 * np.random.default_rng(1).normal(size=(2, len(IDS)))
    oof, test = split({"a": honest[0], "b": honest[1] + leak * (IDS < N) * (TARGET - honest[1])})
    with pytest.raises(BlendError, match=r"^oof table b looks in-sample[^\n]*\nTo go on"):
        run(oof, test)
    assert "in-sample" in run(oof, test, allow_suspect=True).notes[0]


@pytest.mark.parametrize("strong", [PARTS.sum(axis=0), 0.5 * PARTS.sum(axis=0), TARGET + np.sin(IDS) / 10])
def test_an_honest_strong_column_passes(strong):
    result = run(*split(MODELS | {"strong": strong}))
    assert not result.notes
    assert result.leaderboard.filter(role="stacker")["rmse"].item() < 1.05


def test_near_duplicates_are_reported():
    (note,) = run(*split(MODELS | {"twin": MODELS["a"] + 1e-3 * np.sin(IDS)})).notes
    assert note.startswith(("a is a near-duplicate of twin", "twin is a near-duplicate of a"))


def test_a_saved_stack_scores_later_files(tmp_path):
    run().save(tmp_path / "stack")
    loaded = Stack.load(tmp_path / "stack")
    assert loaded.predict(TEST).equals(EXPECTED)
    assert loaded.predict({name: table[5] for name, table in TEST.items()}).equals(EXPECTED[5])
    with pytest.raises(BlendError, match="test table b is distributed unlike b"):
        loaded.predict(TEST | {"b": TEST["b"].with_columns(pl.col("pred") + 20)})


def test_the_command(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRUTH.write_csv("truth.csv")
    write(tmp_path / "oof", OOF, "{}.csv")
    write(tmp_path / "test", TEST, "{}.csv")
    fit = [
        "stack",
        "--truth",
        "truth.csv",
        "--on",
        "id",
        "--target",
        "y",
        "--oof",
        "oof",
        "--test",
        "test",
        "--stacker",
        "linear",
        "-o",
    ]
    status, out, err = command(*fit, "out.csv", "--save", "saved", "--json")
    assert status == 0
    assert json.loads(out)["weights"] == run().weights
    assert "weight" in err
    assert pl.read_csv("out.csv").equals(EXPECTED)
    assert command("stack", "--load", "saved", "--test", "test", "-o", "later.csv")[0] == 0
    assert pl.read_csv("later.csv").equals(EXPECTED)
    assert "A stack of a, b, c" in command("inspect", "saved")[1]
    assert "also an input" in command(*fit, "oof/a.csv")[2]
    assert command("stack", "--load", "saved")[0] == 2

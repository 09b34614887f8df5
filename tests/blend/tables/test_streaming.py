"""Pairs in, tables out."""

import zipfile
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import saved

from base_models import NO_TIME
from base_models.core.errors import BlendError
from blend.tables import Columns, read_batches, read_table, text, typed_files, write_table
from blend.tables.formulas import without_formulas

ENDINGS = ["csv", "tsv", "csv.gz", "parquet", "jsonl", "xlsx"]
FRAME = pl.DataFrame(
    {
        "note": ["=1+1", 'a "b",\n\tc', "<r>x</r>", None] * 10,
        "item": ["007", "NA", "9007199254740993", "http://a.b"] * 10,
        "user": [str(number) for number in range(40)],
        "rating": ["never parsed"] * 40,
    }
)


@pytest.mark.parametrize("ending", ENDINGS)
def test_rows_come_back_as_given_and_in_order(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(text, "BLOCK_SIZE", 300)
    monkeypatch.setattr(typed_files, "PARQUET_ROWS", 15)
    assert write_table(tmp_path / f"out.{ending}", FRAME.iter_slices(9)) == 40
    batches = list(read_batches(tmp_path / f"out.{ending}", batch_rows=6))
    assert pl.concat(batch.rows for batch in batches).equals(FRAME)
    assert max(map(len, batches)) <= 6
    progress = [batch.progress for batch in batches]
    assert progress == sorted(progress)
    assert progress[-1] == 1


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_header_alone_gives_one_empty_batch(tmp_path, ending):
    write_table(tmp_path / f"out.{ending}", FRAME.clear())
    (batch,) = read_batches(tmp_path / f"out.{ending}")
    assert (batch.rows.columns, len(batch), len(batch.times)) == (FRAME.columns, 0, 0)


@pytest.mark.parametrize(
    ("line", "names", "time"),
    [
        ("1,2", "user item", NO_TIME),
        ("1,2,4.5", "user item rating", NO_TIME),
        ("1,2,1000000000", "user item time", 10**9),
        ("1,2,2001-09-09 01:46:40", "user item time", 10**9),
        ("1,2,?,1000000000", "user item rating time", 10**9),
    ],
)
def test_pairs_with_no_header(tmp_path, line, names, time):
    (batch,) = read_batches(saved(tmp_path, line), remembered=Columns("1", "2", "3", "4"))
    assert (batch.rows.columns, batch.times.tolist(), batch.values) == (names.split(), [time], None)


def test_remembered_positions(tmp_path):
    (batch,) = read_batches(saved(tmp_path, "7,8\n"), remembered=Columns("2", "1", "3", "4"))
    assert (batch.users[0], batch.items[0]) == ("8", "7")


def test_ratings_when_asked_for(tmp_path):
    (batch,) = read_batches(saved(tmp_path, "user,item,rating\n1,1,2.5\n1,2,\n"), need_rating=True)
    assert np.array_equal(batch.values, np.float32([2.5, np.nan]), equal_nan=True)


def test_prediction_files(tmp_path):
    table = read_table(saved(tmp_path, "row,0\n007,1.25\n8,oops\n"))
    assert table["row"].to_list() == ["007", "8"]
    assert table["0"].to_list() == ["1.25", "oops"]


def failing():
    yield FRAME
    raise BlendError("halfway")


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_failure_leaves_the_old_file(tmp_path, ending):
    path = saved(tmp_path, "old", f"out.{ending}")
    with pytest.raises(BlendError, match="halfway"):
        write_table(path, failing())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_refusals_come_before_any_work(tmp_path):
    path, frames = saved(tmp_path, "old", "in.csv"), iter([FRAME])
    with pytest.raises(BlendError, match="also an input"):
        write_table(path, frames, inputs=[FRAME, str(path)])
    with pytest.raises(BlendError, match=r"\.parquet"):
        write_table(tmp_path / "out.doc", frames)
    assert next(frames) is FRAME


def test_workbook_holds_no_formula_or_link(tmp_path):
    write_table(tmp_path / "out.xlsx", FRAME.with_columns(big=2**53 + 1, prediction=pl.lit(3.6, pl.Float32)))
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert "<f>" not in sheet
    assert "hyperlink" not in sheet
    assert read_table(tmp_path / "out.xlsx").row(0)[-2:] == ("9007199254740993", "3.6")


def test_lists_are_written_as_json(tmp_path):
    write_table(tmp_path / "out.csv", pl.DataFrame({"user": [1], "helpful": [[2, 3]]}))
    assert read_table(tmp_path / "out.csv").row(0) == ("1", "[2, 3]")


def test_long_decimal_keeps_its_digits_in_a_workbook(tmp_path):
    write_table(tmp_path / "out.xlsx", pl.DataFrame({"user": [Decimal("12345678901234567890"), Decimal(7)]}))
    assert read_table(tmp_path / "out.xlsx")["user"].to_list() == ["12345678901234567890", "7"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_are_written_as_text(tmp_path, dtype):
    formulas = ["=HYPERLINK(A1)", "@SUM(A1)", "-2+3", "+A1*2", " =A1", "-cmd|x!A0", "'=A1"]
    plain = ["-Xy3_a", "--a-b", "@ann", "-2", "+4.5", "-1e-5", "-", "a=b", "'tis"]
    path, said = tmp_path / "out.csv", []
    frame = pl.DataFrame({"=A1": formulas + plain, "n": -1.5}, schema_overrides={"=A1": dtype})
    write_table(path, frame.iter_slices(2), say=said.append)
    cells = [line.rpartition(",")[0] for line in path.read_text().splitlines()]
    assert cells == ["'" + cell for cell in ["=A1", *formulas]] + plain
    assert read_table(path)["=A1"].to_list() == formulas + plain
    write_table(path, pl.DataFrame({"id": plain}), say=said.append)
    assert len(said) == 1


@pytest.mark.parametrize("others", [[], ["0", "99"], ["A", "zz"], ["1", "a"], [None], [""], ["影片"]])
@pytest.mark.parametrize("formula", ["=A1", "@SUM(A1)", "-2+3", " =A1", "\u3000=A1", "'=A1"])
def test_a_formula_is_found_among_any_other_cells(formula, others):
    escaped, changed = without_formulas(pl.DataFrame({"id": [*others, formula]}))
    assert (escaped["id"].to_list(), changed) == ([*others, f"'{formula}"], True)


@given(cells=st.lists(st.text("'=-+@a1(\t", min_size=1, max_size=4), min_size=1, max_size=6))
def test_any_cell_survives_two_round_trips(tmp_path_factory, cells):
    frame = pl.DataFrame({"user": "1", "item": cells})
    for ending in "csv", "tsv":
        path = tmp_path_factory.mktemp("out") / f"out.{ending}"
        write_table(path, frame)
        written = path.read_bytes()
        assert read_table(path).equals(frame)
        write_table(path, read_table(path))
        assert path.read_bytes() == written

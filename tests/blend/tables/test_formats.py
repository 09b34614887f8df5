"""Every way of saving the same ratings reads the same."""

import gzip
import json
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from reading import rows_of, saved
from scipy.sparse import coo_array

from base_models.core.errors import BlendError
from blend.tables import read_batches, read_ratings, text

HEADER = ["user", "item", "rating", "timestamp"]
ROWS = [
    ("007", "12", 4.5, 1_600_000_000),
    ("NA", "12", -1.0, 1_600_000_100),
    ("José", "9007199254740993", 0.0, 1_600_000_200),
    ("196", "0120735", 3.0, 1_600_000_300),
]
FRAME = pl.DataFrame(ROWS, HEADER, orient="row")


def lines(separator=",", header=True, cell="{}"):
    rows = [HEADER] * header + ROWS
    return "".join(separator.join(map(cell.format, row)) + "\n" for row in rows)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("separator", [",", "\t", ";", " ", "   ", "::", "|", ", ", " ; "])
def test_separators(tmp_path, separator, header):
    assert rows_of(saved(tmp_path, lines(separator, header))) == set(ROWS)


@pytest.mark.parametrize(
    "content",
    [
        lines().encode("utf-8-sig"),
        lines().encode("utf-16"),
        ("\ufeff" + lines()).encode("utf-16-be"),
        lines().encode("cp1252"),
        gzip.compress(lines().encode("utf-16")),
        lines().replace("\n", "\r\n"),
        lines().replace("\n", "\r"),
        lines().replace("\n", "\n\n  \n,,,\n"),
        lines().replace("\n", ",\n"),
        lines().replace("\n", "\n# a comment, with, many, many, commas\n"),
        lines().rstrip(),
        "Ratings by user\nExported, 2024\n\n" + lines(),
        "Our ratings\n\n" + lines(header=False),
        "sep=;\n" + lines(";").replace(".", ","),
        lines(";", header=False).replace(".", ","),
        lines(cell='"{}"'),
        lines(cell=' "{}" '),
        lines(cell=" {} "),
        lines().replace("196,", "196.0,"),
    ],
    ids=range(19),
)
def test_untidy_text(tmp_path, content):
    assert rows_of(saved(tmp_path, content)) == set(ROWS)


def test_typed_files_are_told_by_content(tmp_path):
    path = tmp_path / "r[1].data"
    for write in FRAME.write_parquet, FRAME.write_ndjson, FRAME.write_json:
        write(path)
        assert rows_of(path) == set(ROWS)


def test_json_key_that_appears_late(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 10)
    records = [{"user": 1, "item": 1, "rating": 4}, {"item": "b", "user": 2, "rating": 3.5, "time": 10**9}]
    path = saved(tmp_path, "\n\n".join(map(json.dumps, records)))
    assert rows_of(path) == {("1", "1", 4.0, None), ("2", "b", 3.5, 10**9)}


def test_workbook_with_notes_and_a_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "r.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet().write_column(0, 0, ["Notes"] * 9)
        sheet = book.add_worksheet()
        sheet.write(1, 1, "Our ratings")
        sheet.write_row(3, 1, HEADER)
        sheet.write_row(4, 1, [196, "007", 4.5, datetime(2020, 2, 1)])
    assert rows_of(tmp_path / "r.xlsx") == {("196", "007", 4.5, 1_580_515_200)}


def test_workbook_error_cell_is_not_an_empty_rating(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "r.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([HEADER[:3], [1, 1, 4], [1, 2]]):
            sheet.write_row(number, 0, row)
        sheet.write_formula(2, 2, "=1/0", None, "#DIV/0!")
    with pytest.raises(BlendError, match=r"row 3.*DIV"):
        read_ratings(tmp_path / "r.xlsx")


def test_parquet_folder_with_partitions(tmp_path):
    FRAME.write_parquet(tmp_path / "parts", partition_by="item")
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert rows_of(tmp_path / "parts") == set(ROWS)


@pytest.mark.parametrize(("name", "content"), [("u.data", lines("\t", False)), ("ratings.csv", lines())])
def test_movielens_download(tmp_path, name, content):
    with zipfile.ZipFile(tmp_path / "ml.zip", "w") as archive:
        archive.writestr(f"ml/{name}", content)
        for other in "ml/README", "ml/u1.base", "ml/tags.csv", f"__MACOSX/ml/._{name}":
            archive.writestr(other, "1,2,3\n")
        archive.extractall(tmp_path / "unpacked")
    assert rows_of(tmp_path / "ml.zip") == rows_of(tmp_path / "unpacked") == set(ROWS)


def test_train_and_test_are_never_joined(tmp_path):
    for name in "train", "test":
        FRAME.write_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(BlendError, match="several tables"):
        read_ratings(tmp_path)


def test_netflix_file_and_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 20)
    movies = ["1:\n6,3,2005-09-06\n7,5,2005-09-06\n8,1,2005-09-06\n", "2:\n6,4,2005-09-06\n"]
    for number, movie in enumerate(movies):
        saved(tmp_path / "training_set", movie, f"mv_{number}.txt")
    expected = {(*row, 1_125_964_800) for row in [("6", "1", 3), ("7", "1", 5), ("8", "1", 1), ("6", "2", 4)]}
    assert rows_of(saved(tmp_path, "".join(movies))) == rows_of(tmp_path) == expected


@pytest.mark.parametrize("date", ["", ",2005-09-06"])
def test_netflix_probe_and_qualifying(tmp_path, date):
    (batch,) = read_batches(saved(tmp_path, f"1:\n30{date}\n31{date}\n10:\n30{date}\n"))
    assert list(zip(batch.users, batch.items, strict=True)) == [("30", "1"), ("31", "1"), ("30", "10")]
    assert (batch.times == 1_125_964_800).all() == bool(date)


@pytest.mark.parametrize(
    "source",
    [
        FRAME,
        FRAME.lazy(),
        FRAME.cast({"user": pl.Categorical, "rating": pl.Decimal(4, 1)}),
        FRAME.to_pandas(),
        FRAME.to_pandas().convert_dtypes(dtype_backend="pyarrow"),
        FRAME.to_pandas().astype({"user": "category", "item": object, "timestamp": "datetime64[s]"}),
        FRAME.to_pandas().set_index(["user", "item"]),
        pd.DataFrame(ROWS),
        pa.table(FRAME),
        FRAME.to_dicts(),
        ROWS,
        np.array(ROWS, object),
    ],
    ids=range(12),
)
def test_tables_in_memory(source):
    assert rows_of(source) == set(ROWS)


def test_sparse_matrix_keeps_stored_zeros():
    matrix = coo_array(([0.0, 2.0], ([0, 3], [1, 0]))).tocsr()
    assert rows_of(matrix) == {("0", "1", 0.0, None), ("3", "0", 2.0, None)}


def test_reading_leaves_the_source_unchanged():
    frame = pd.DataFrame({"user": np.int32([9, 5]), "item": np.int32([4, 2]), "rating": np.float32([1, 2])})
    before = frame.copy()
    read_ratings(frame)
    assert frame.equals(before)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n  \n", "is empty"),
        ("user,item,rating\n", "no ratings"),
        ("user,item,rating\n1,2,3\n1,3,4,5\n", "line 3: 4 cells"),
        ('user,item,rating,note\n1,2,3,ok\n1,3,4,"open\n1,4,4,ok\n', "line 3: a quote"),
        ('{"user": 1, "item": 1, "rating": 1}\n{"user": 1, "item"\n', "line 2"),
        (gzip.compress(lines().encode())[:-12], "Cannot read"),
        (b"PAR1 and no more", "Cannot read"),
        (b"PK\x03\x04 and no more", "Cannot read"),
        (bytes(range(256)) * 9, "not a table"),
    ],
    ids=range(10),
)
def test_damaged_files(tmp_path, content, message):
    with pytest.raises(BlendError, match=message):
        read_ratings(saved(tmp_path, content))


def test_missing_file(tmp_path):
    with pytest.raises(BlendError, match="does not exist"):
        read_ratings(tmp_path / "absent.csv")


IDS = st.text("ab07é漢 ,;\"'#^x|-", min_size=1, max_size=6).filter(lambda text: text == text.strip())


@given(
    ratings=st.dictionaries(st.tuples(IDS, IDS), st.floats(-99, 99, width=32), min_size=1, max_size=12),
    order=st.permutations(HEADER[:3]),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    block_size=st.sampled_from([30, 1 << 20]),
)
def test_any_table_survives(tmp_path_factory, ratings, order, separator, encoding, line_end, block_size):
    frame = pl.DataFrame([(*pair, value) for pair, value in ratings.items()], HEADER[:3], orient="row")
    content = frame[order].write_csv(separator=separator, line_terminator=line_end).encode(encoding)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_SIZE", block_size)
        assert rows_of(saved(tmp_path_factory.mktemp("any"), content)) == rows_of(frame)

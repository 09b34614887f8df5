"""No row is invented or lost, whatever wrote the file or the folder."""

import gzip
import json
import uuid
import zipfile
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from reading import rows_of, saved
from scipy.io import mmwrite
from scipy.sparse import coo_array

from base_models.core.errors import BlendError
from blend.tables import (
    Columns,
    read_attributes,
    read_batches,
    read_ids,
    read_ratings,
    read_table,
    text,
    typed_files,
    write_table,
)

CELLS = [(user, item, (user * item + user) % 5 + 1) for user in range(1, 31) for item in range(1, 13)]
CELLS = [cell for cell in CELLS if (cell[0] + cell[1]) % 3 == 0]
FRAME = pd.DataFrame(CELLS, columns=["user", "item", "rating"])
MATRIX = FRAME.pivot(index="user", columns="item", values="rating")


def expected(shift=0, item="{}"):
    return {(str(u - shift), item.format(i - shift), rating, None) for u, i, rating in CELLS}


def test_numbered_columns_are_a_header(tmp_path):
    assert rows_of(saved(tmp_path, pd.DataFrame(CELLS).to_csv(index=False))) == expected()
    for header in "0,1,2,3", "1,2,3,4":
        path = saved(tmp_path, header + "\n" + FRAME.assign(time=10**9).to_csv(index=False, header=False))
        assert rows_of(path) == {(*row[:3], 10**9) for row in expected()}


def test_a_first_row_that_may_be_a_header_is_refused(tmp_path):
    body = "0,1,2\n0,5,4\n" + FRAME.to_csv(index=False, header=False)
    with pytest.raises(BlendError, match=r"header or data.*user,item,rating"):
        read_ratings(saved(tmp_path, body))
    assert len(rows_of(saved(tmp_path, "user,item,rating\n" + body))) == len(CELLS) + 2


def test_matrix_market(tmp_path):
    mmwrite(tmp_path / "r.mtx", coo_array(MATRIX.fillna(0)), comment="user item")
    assert rows_of(tmp_path / "r.mtx") == expected()


def test_row_names_from_r(tmp_path):
    lines = [f'"{2 * n}" {user} {item} {rating}' for n, (user, item, rating) in enumerate(CELLS)]
    assert rows_of(saved(tmp_path, "\n".join(['"user" "item" "rating"', *lines]))) == expected()


@given(notes=st.lists(st.text('a" ', max_size=4), min_size=1, max_size=8), position=st.integers(0, 3))
def test_quotes_in_unquoted_tsv_lose_no_row(tmp_path_factory, notes, position):
    rows = [["user", "item", "rating"], *([str(n), "7", "4"] for n in range(len(notes)))]
    for row, note in zip(rows, ["note", *notes], strict=True):
        row.insert(position, note)
    path = saved(tmp_path_factory.mktemp("tsv"), "".join("\t".join(row) + "\n" for row in rows))
    assert rows_of(path) == {(str(n), "7", 4, None) for n in range(len(notes))}


def test_quotes_in_tsv_with_short_rows(tmp_path):
    path = saved(tmp_path, 'user\titem\trating\tnote\n1\t1\t1\t"a\n1\t2\t2\n1\t3\t3\tb"\n')
    assert rows_of(path) == {("1", str(n), n, None) for n in (1, 2, 3)}


def test_matrix_with_ids(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 400)
    unnamed = MATRIX.rename_axis(index=None, columns=None)
    for matrix in MATRIX, unnamed, MATRIX.T, MATRIX.fillna(0):
        assert rows_of(matrix) == rows_of(saved(tmp_path, matrix.to_csv())) == expected()
    films = unnamed.add_prefix("film ")
    assert rows_of(films) == rows_of(saved(tmp_path, films.to_csv(na_rep="NA"))) == expected(item="film {}")


def test_matrix_without_ids_counts_from_zero(tmp_path):
    zeros = MATRIX.fillna(0)
    for matrix in MATRIX, zeros:
        path = saved(tmp_path, matrix.to_csv(index=False, header=False))
        assert rows_of(path) == rows_of(matrix.to_numpy()) == expected(shift=1)
    assert read_ratings(path).columns.unrated == "0"
    assert len(rows_of(path, unrated="none")) == zeros.size


def test_other_wide_tables_are_no_matrix():
    for table in MATRIX.assign(age=40), FRAME.assign(a=1, b=2).to_numpy(), MATRIX.assign(town="Ayr"):
        with pytest.raises(BlendError, match="--item"):
            read_ratings(table)
    with pytest.raises(BlendError, match="column for each item"):
        read_ratings(MATRIX.assign(town="Ayr"))


def test_nan_in_json(tmp_path):
    records = [{"user": 1, "item": "a\N{NO-BREAK SPACE}b\0", "rating": value} for value in (4, np.nan)]
    for content in json.dumps(records), "\n".join(map(json.dumps, records)):
        assert rows_of(saved(tmp_path, content)) == {("1", "a b", 4, None)}


def test_json_by_columns_is_refused_briefly(tmp_path):
    for orient in "columns", "index", "split":
        with pytest.raises(BlendError, match=r"^.{0,300}orient='records'"):
            read_ratings(saved(tmp_path, FRAME.to_json(orient=orient)))
    assert rows_of(saved(tmp_path, FRAME.to_json(orient="records"))) == expected()


def write_parts(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_table(folder / name, pl.from_pandas(FRAME[number :: len(names)]))


@pytest.mark.parametrize(
    "names",
    [
        "train.parquet val.parquet",
        "Train.parquet Test.parquet",
        "split=train/0.parquet split=test/0.parquet",
        "is_test=0/0.parquet is_test=1/0.parquet",
        "a/ratings.csv b/ratings.csv",
        "ratings.csv ratings_small.csv",
    ],
)
def test_different_tables_are_not_joined(tmp_path, names):
    write_parts(tmp_path, names.split())
    with pytest.raises(BlendError, match="several tables"):
        read_ratings(tmp_path)


def test_parts_are_joined_and_named(tmp_path):
    write_parts(tmp_path, ["ratings.csv", *(f"ratings_{year}.csv" for year in range(2013, 2025))])
    saved(tmp_path, "item,title\n1,Up\n", "movies.csv")
    table = read_ratings(tmp_path)
    assert rows_of(tmp_path) == expected()
    assert (table.summary["files"][:2], table.summary["more_files"]) == (
        ["ratings.csv", "ratings_2013.csv"],
        3,
    )
    assert "from ratings.csv, ratings_2013.csv" in table.describe()


def test_delta_table_without_its_removed_files(tmp_path):
    write_parts(tmp_path, ["a b.parquet", "c.parquet"])
    write_table(tmp_path / "old.parquet", pl.DataFrame({"user": 99, "item": 1, "rating": 1}))

    def commit(version, *actions):
        return saved(tmp_path / "_delta_log", "\n".join(map(json.dumps, actions)), f"{version:020}.json")

    first = commit(0, {"metaData": {}}, {"add": {"path": "old.parquet"}}, {"add": {"path": "c.parquet"}})
    commit(1, {"remove": {"path": "old.parquet"}}, {"add": {"path": "a%20b.parquet"}})
    assert rows_of(tmp_path) == expected()
    last = commit(2, {"add": {"path": "c.parquet", "deletionVector": {"cardinality": 1}}})
    with pytest.raises(BlendError, match="Export the table"):
        read_ratings(tmp_path)
    first.unlink()
    last.unlink()
    with pytest.raises(BlendError, match="Export the table"):
        read_ratings(tmp_path)


def test_named_and_remembered_encoding(tmp_path):
    content = "user,item,rating\n张伟,影片,4\n李娜,电影,5\n"
    path = saved(tmp_path, content.encode("gbk"))
    table = read_ratings(path, Columns(encoding="gbk"))
    assert set(table.items.texts) == set(read_ids(path, "item", table.columns)) == {"影片", "电影"}
    assert read_table(path, "gbk")["user"].to_list() == ["张伟", "李娜"]
    people = saved(tmp_path, "id,age\n张伟,30\n李娜,40\n".encode("gbk"), "people.csv")
    assert set(read_attributes(people, "gbk").ids) == {"张伟", "李娜"}
    for encoding in "gbk", "utf-8", "utf-16":
        (batch,) = read_batches(saved(tmp_path, content.encode(encoding)), remembered=table.columns)
        assert batch.items.to_list() == ["影片", "电影"]
    for name in "klingon", "ascii", "hex":
        with pytest.raises(BlendError, match="--encoding"):
            rows_of(path, encoding=name)


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl", "xlsx"])
def test_uuids_and_a_zone_of_half_hours(tmp_path, ending):
    ids = [uuid.UUID(int=5), uuid.UUID(int=2**127 + 7)]
    times = pa.array([10**9] * 2, pa.timestamp("s", "+05:30"))
    users = pa.array([one.bytes for one in ids], pa.uuid())
    table = pa.table({"user": users, "item": [b"a", b"a"], "rating": [1, 2], "time": times, "seen": times})
    pq.write_table(table, tmp_path / "in.parquet")
    rows = {(str(ids[0]), "a", 1, 10**9), (str(ids[1]), "a", 2, 10**9)}
    for source in tmp_path / "in.parquet", table, table.to_pandas(types_mapper=pd.ArrowDtype):
        (batch,) = read_batches(source)
        assert batch.rows["seen"][0] == datetime.fromtimestamp(10**9, UTC)
        write_table(tmp_path / f"out.{ending}", batch.rows.with_columns(blobs=pl.Series([[b"\xff"], []])))
        assert rows_of(source) == rows_of(tmp_path / f"out.{ending}") == rows


@pytest.mark.parametrize("cell", ["XFD5000", "XFD1048576", "Z1000000"])
def test_a_far_cell_in_a_workbook(tmp_path, cell):
    with xlsxwriter.Workbook(tmp_path / "r.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["user", "item", "rating"])
        sheet.write(cell, "x")
    with pytest.raises(BlendError, match=f"column {cell.rstrip('0123456789')} and row .* stray cell"):
        read_ratings(tmp_path / "r.xlsx")


def test_small_files_that_unpack_to_too_much(tmp_path, monkeypatch):
    monkeypatch.setattr(typed_files, "MAX_JSON_ARRAY", 1000)
    monkeypatch.setattr(typed_files, "MAX_WORKBOOK_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "r.xlsx", "w") as book:
        book.writestr("[Content_Types].xml", " " * 2000)
    with pytest.raises(BlendError, match="unpacks to over"):
        read_ratings(tmp_path / "r.xlsx")
    for content, message in [
        (b"user,item,rating\n" + b"x" * 9_000_000, "line of over"),
        (FRAME.to_json(orient="records").encode(), "JSON Lines"),
        (b"".join(b'{"%d": 4}\n' % number for number in range(2000)), "object for each row"),
        (b"user,item,rating" + b",x" * 5000 + b"\n1,1,1" * 5000, "columns"),
    ]:
        with pytest.raises(BlendError, match=message):
            read_ratings(saved(tmp_path, gzip.compress(content, 1)))


@pytest.mark.parametrize("rule", ["-,-", "------,------", "====,"])
def test_dashes_under_the_header_are_no_event(tmp_path, rule):
    path = tmp_path / "views.csv"
    path.write_text(f"user,item\n{rule}\n🙂,🍕\nann,tea\n", encoding="utf-8")
    table = read_ratings(path, events="unrated")
    assert sorted(table.users.decode(table.rows.users)) == ["ann", "🙂"]

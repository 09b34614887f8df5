"""Columns, values, repeats and limits."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reading import rows_of, saved

from base_models.core import memory
from base_models.core.errors import BlendError
from blend.tables import Columns, Vocabulary, ratings, read_ratings, text


@pytest.mark.parametrize(
    "header",
    [
        "userId,movieId,rating,timestamp",
        "CustomerID,Product ID,Stars,Date",
        "reviewerID,asin,overall,unixReviewTime",
        "User-ID,ISBN,Book-Rating,rated_at",
        "USER,ITEM,Score (1-5),Time",
    ],
)
def test_usual_names_in_any_order(header):
    columns = list(zip(header.split(","), (["u"], ["i"], [4], [10**9]), strict=True))
    frame = pl.DataFrame({"title": ["x"], "username": ["y"], **dict(reversed(columns))})
    assert rows_of(frame) == {("u", "i", 4.0, 10**9)}


def test_the_finer_time_column_wins():
    base = {"user": [1], "item": [1], "rating": [1]}
    assert read_ratings(base | {"date": ["2001-09-09"], "time": [10**9]}).columns.time == "time"
    assert (
        read_ratings(base | {"timestamp": ["2001-09-09"], "date": ["2001-09-09 10:30"]}).columns.time
        == "date"
    )
    amazon = base | {"reviewTime": ["09 10, 2001"], "unixReviewTime": [1_000_080_000]}
    assert read_ratings(amazon).columns.time == "unixReviewTime"


def test_options_and_remembered_names(tmp_path):
    path = saved(tmp_path, "Export\nwhat,who,liked,seen\n5,6,3,2001-09-09\n")
    with pytest.raises(BlendError, match=r"no user column.*what, who.*--user"):
        read_ratings(path)
    with pytest.raises(BlendError, match=r"--rating.*Did you mean 'liked'"):
        read_ratings(path, Columns("who", "what", "likde"))
    table = read_ratings(path, Columns("WHO", "1", "liked", "seen"))
    assert table.columns == Columns("who", "what", "liked", "seen")
    assert read_ratings(path, remembered=table.columns).summary == table.summary
    assert (
        read_ratings({"user": [1], "item": [1], "rating": [1]}, remembered=table.columns).columns.user
        == "user"
    )


def test_two_equally_likely_columns_are_refused():
    with pytest.raises(BlendError, match=r"'stars' or 'score'.*--rating"):
        read_ratings({"user": [1], "item": [1], "stars": [1], "score": [2]})


def test_time_none_ignores_dates_and_is_remembered():
    source = {"user": [1], "item": [1], "rating": [1], "date": ["soon"]}
    table = read_ratings(source, Columns(time="none"))
    assert table.summary["undated"] == read_ratings(source, remembered=table.columns).summary["undated"] == 1


@pytest.mark.parametrize("order", ["uitr", "urit", "uri", "uit", "ruit", "uiru", "uirtu"])
def test_values_that_contradict_the_default_order(tmp_path, order):
    rows = [{"u": 900 + n, "i": 200 + 7 * n, "r": n % 5 + 1, "t": 10**9 + n} for n in range(40)]
    path = saved(tmp_path, "".join(",".join(str(row[key]) for key in order) + "\n" for row in rows))
    with pytest.raises(BlendError, match=r"no header.*--user"):
        read_ratings(path)
    if "r" in order:
        places = {role: str(order.index(role[0]) + 1) for role in ("user", "item", "rating")}
        assert rows_of(path, **places, time="none") == {
            (str(r["u"]), str(r["i"]), r["r"], None) for r in rows
        }


@pytest.mark.parametrize("value", ["inf", "-inf", "four", "1e99", '"1,250"'])
@pytest.mark.parametrize("block_size", [25, 1 << 20])
def test_bad_rating_names_file_line_and_value(tmp_path, monkeypatch, value, block_size):
    monkeypatch.setattr(text, "BLOCK_SIZE", block_size)
    path = saved(tmp_path, f'Title\nuser,item,rating,note\n1,1,4,"two\nlines"\n\n1,2,,\n1,3,{value},\n')
    with pytest.raises(BlendError, match=f"ratings.txt, line 7: the rating '{value.strip(chr(34))}'"):
        read_ratings(path)


@pytest.mark.parametrize("blank", ["", "NA", " n/a", "NaN", "null", "<NA>", None, np.nan])
def test_blank_ratings_are_skipped_and_counted(tmp_path, blank):
    pairs, y = {"user": [1, 2, 3], "item": [1, 1, 1]}, [1.5, blank, 2.5]
    path = saved(tmp_path, f"user,item,rating\n1,1,1.5\n2,1,{blank}\n3,1,2.5\n")
    for source, target in (path, None), (pd.DataFrame(pairs | {"rating": y}), None), (pairs, y):
        table = read_ratings(source, y=target)
        assert (table.ratings.values.tolist(), table.skipped) == ([1.5, 2.5], 1)


@pytest.mark.parametrize(
    "content", ["", "\n", "[]", "user,item,rating\n", "user,item,rating\n1,2,\n1,3,NA\n"]
)
def test_an_empty_table_when_allowed(tmp_path, content):
    old, path = read_ratings([(5, 6, 1), (5, 7, 2)]), saved(tmp_path, content)
    with pytest.raises(BlendError, match=r"empty|no ratings"):
        read_ratings(path)
    for known in {}, {"users": old.users, "remembered": old.columns, "trained": old.ratings.values}:
        table = read_ratings(path, allow_empty=True, **known)
        assert (len(table.ratings), len(table.users)) == (0, 1 + bool(known))
        assert json.loads(json.dumps(table.summary))["scale"] is None
        assert table.describe().startswith("No ratings")


@pytest.mark.parametrize(("cell", "message"), [("", "is empty"), (" ", "is empty"), ("9.78E+12", "rounded")])
def test_damaged_ids(tmp_path, cell, message):
    with pytest.raises(BlendError, match=f"line 3: the item.*{message}"):
        read_ratings(saved(tmp_path, f"user,item,rating\n1,a,1\n1,{cell},2\n"))


def test_summary_counts_repeats_and_empty_ratings(tmp_path):
    rows = ["1,1,0.1,2020-01-03", "1.0, 1,2,2020-01-01", "2,1, ,2020-01-09", "3,2,10,"]
    table = read_ratings(saved(tmp_path, "\n".join(["user,item,rating,date", *rows])))
    summary = json.loads(json.dumps(table.summary))
    counts = {"ratings": 2, "users": 2, "items": 2, "duplicates": 1, "skipped": 1, "undated": 1}
    assert summary.items() >= (counts | {"scale": [0.1, 10]}).items()
    assert "2020-01-03 to 2020-01-03" in table.describe()


def test_codes_do_not_depend_on_blocks_order_or_type(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 60)
    users = [*range(40), 2**40, -3, *range(40)]
    frame = pl.DataFrame({"user": users, "item": range(len(users)), "rating": np.arange(len(users))})
    typed, read = read_ratings(frame.reverse()), read_ratings(saved(tmp_path, frame.write_csv()))
    for column in "users", "items", "values":
        assert np.array_equal(getattr(typed.ratings, column), getattr(read.ratings, column))
    assert typed.users.decode([1]).to_list() == read.users.decode([1]).to_list() == [0]


@pytest.mark.parametrize(
    ("ids", "dtype", "from_csv"),
    [
        ([7, 8], pl.Int32, pl.Int64),
        ([7, 2**63 + 1], pl.UInt64, pl.String),
        (["7", "8"], pl.String, pl.Int64),
        (["007", "8"], pl.String, pl.String),
    ],
)
def test_ids_come_back_in_their_type_and_plain_numbers_of_a_text_file_are_integers(
    tmp_path, ids, dtype, from_csv
):
    frame = pl.DataFrame({"user": pl.Series(ids, dtype=dtype), "item": ["a", "b"], "rating": [1, 2]})
    for source, expected in (frame, dtype), (saved(tmp_path, frame.write_csv()), from_csv):
        users = Vocabulary.from_state(read_ratings(source).users.to_state())
        assert users.decode(users.encode(frame["user"])).equals(
            frame["user"].cast(expected), check_dtypes=True
        )


def test_an_id_that_does_not_fit_the_type_widens_it():
    small = Vocabulary(pl.Series([1], dtype=pl.Int8))
    grown = [small.extended(pl.Series([new])).decode([1, 2]) for new in (5, 500, "guest")]
    assert [ids.dtype for ids in grown] == [pl.Int8, pl.Int64, pl.String]
    assert [ids[1] for ids in grown] == [5, 500, "guest"]


def test_given_vocabularies_are_extended():
    old = read_ratings([(5, 5, 1)])
    new = read_ratings([("1", 5, 1), ("5", 5, 2)], users=old.users, items=old.items)
    assert new.users.decode(new.ratings.users).to_list() == [5, 1]
    assert (len(old.users), new.ratings.n_users) == (2, 3)


@pytest.mark.parametrize("names", [None, ["a", "b", "c"], ["user", "item", "date"]])
def test_separate_target(names):
    X = pd.DataFrame([(1, 2, 10**9), (3, 4, 10**9)], columns=names)
    table = read_ratings(X, y=pd.Series([4.5, 2], index=[9, 3]))
    assert table.ratings.values.tolist() == [4.5, 2]
    assert table.ratings.time_span == (10**9, 10**9)
    for y in [1], [1, 2, 3]:
        with pytest.raises(BlendError, match=f"2 rows but y has {len(y)}"):
            read_ratings(X, y=y)


def test_separate_target_never_drops_a_third_column():
    with pytest.raises(BlendError, match="does not hold times"):
        read_ratings([(1, 2, 3), (3, 4, 4)], y=[1, 2])


def test_limits_are_refused_from_the_first_chunk(tmp_path, monkeypatch):
    path = saved(tmp_path, "user,item,rating\n" + "1,1,1\n" * 100_000 + "never,read,here\n")
    monkeypatch.setattr(text, "BLOCK_SIZE", 50_000)
    monkeypatch.setattr(ratings, "_CHUNK_ROWS", 1000)
    monkeypatch.setattr(memory, "available_memory", lambda: 10**6)
    with pytest.raises(BlendError, match=r"needs about \d MB"):
        read_ratings(path)
    monkeypatch.setattr(ratings, "MAX_RATINGS", 50_000)
    with pytest.raises(BlendError, match="the limit is 50,000"):
        read_ratings(path)

"""A column's name is checked against its values and its rivals."""

import numpy as np
import polars as pl
import pytest
from reading import rows_of, saved

from base_models.core.errors import BlendError
from blend.tables import Columns, read_ratings

USERS, ITEMS = np.divmod(np.random.default_rng(0).permutation(400)[:150], 20)
STARS = np.random.default_rng(1).integers(1, 6, 150)
AVERAGES = 3 + ITEMS / 20
TITLES = [f"Film {item % 15}" for item in ITEMS]
ROWS = {(str(user), str(item), stars, None) for user, item, stars in zip(USERS, ITEMS, STARS, strict=True)}


@pytest.mark.parametrize(
    ("own", "average"),
    [("user_rating", "rating"), ("my_score", "score"), ("stars", "rating"), ("rating", "user_rating")],
)
def test_own_rating_beats_the_items_average(own, average):
    table = pl.DataFrame({"user": USERS, "item": ITEMS, average: AVERAGES, own: STARS})
    assert rows_of(table) == ROWS
    assert read_ratings(table, Columns(rating=average)).columns.rating == average
    assert read_ratings(table[:2], remembered=Columns(rating=own)).columns.rating == own


def test_ratings_that_values_cannot_tell_apart_are_refused():
    for rivals in {"points": STARS, "rating": AVERAGES}, {"my_rating": STARS, "rating": STARS[::-1]}:
        table = {"user": USERS, "item": ITEMS, **rivals}
        with pytest.raises(BlendError, match=r"could be .* --rating"):
            read_ratings(table)
        assert rows_of(table, rating=next(iter(rivals))) == ROWS


@pytest.mark.parametrize(("key", "title"), [("Id", "Title"), ("beer_beerid", "beer_name")])
def test_an_id_beats_a_title(key, title):
    others = {"review_id": range(150), "maker_id": ITEMS // 5}
    assert rows_of({title: TITLES, key: ITEMS, "user": USERS, "rating": STARS, **others}) == ROWS


def test_a_row_number_is_no_item_and_an_unknown_id_is_a_rival():
    table = {"title": TITLES, "user": USERS, "rating": STARS}
    assert read_ratings(table | {"id": range(150)}).columns.item == "title"
    with pytest.raises(BlendError, match=r"'title' or 'work_id'.*--item"):
        read_ratings(table | {"work_id": ITEMS})


def test_the_parent_product_is_the_item():
    assert rows_of({"rating": STARS, "asin": range(150), "parent_asin": ITEMS, "user_id": USERS}) == ROWS


def test_an_author_is_the_user_only_of_reviews():
    assert rows_of({"author": USERS, "item": ITEMS, "rating": STARS}) == ROWS
    shelf = {"Book Id": range(30), "Author": USERS[:30], "My Rating": STARS[:30]}
    with pytest.raises(BlendError, match="no user column"):
        read_ratings(shelf)
    assert len(rows_of(shelf, user="Author")) == 30
    assert len(read_ratings(shelf, remembered=Columns("Author")).ratings) == 30


def test_a_folder_is_the_time_only_if_it_alone_holds_dates(tmp_path):
    table = pl.DataFrame({"user": USERS, "item": ITEMS, "rating": STARS})
    table.with_columns(day=STARS).write_parquet(tmp_path / "a", partition_by="day")
    assert rows_of(tmp_path / "a") == rows_of(table.with_columns(month=1, day=STARS)) == ROWS
    table = table.with_columns(day=pl.lit("2020-02-13"))
    table.write_parquet(tmp_path / "b", partition_by="day")
    assert read_ratings(tmp_path / "b").ratings.time_span == (1_581_552_000,) * 2
    table.with_columns(updated_at=10**9).write_parquet(tmp_path / "c", partition_by="day")
    assert read_ratings(tmp_path / "c").columns.time == "updated_at"
    table.with_columns(watched=10**9).write_parquet(tmp_path / "d", partition_by="day")
    with pytest.raises(BlendError, match=r"'day' or 'watched'.*--time"):
        read_ratings(tmp_path / "d")


def test_a_remembered_order_is_not_doubted(tmp_path):
    path = saved(tmp_path, "".join(f"{n % 3},{50 + n},{9 * n}\n" for n in range(30)))
    assert len(read_ratings(path, remembered=Columns("1", "2", "3")).ratings) == 30


def test_names_with_types(tmp_path):
    header = "user_id:token\titem_id:token\trating:float\ttimestamp:float"
    assert rows_of(saved(tmp_path, f"{header}\n1\t2\t3\t1000000000\n")) == {("1", "2", 3, 10**9)}


@pytest.mark.parametrize("options", [{}, {"user": "Id"}, {"user": "Id", "item": "Id"}])
def test_both_ids_in_one_cell(tmp_path, options):
    with pytest.raises(BlendError, match="split it"):
        rows_of(saved(tmp_path, "Id,Prediction\nr1_c2,3\nr2_c2,4\n"), **options)

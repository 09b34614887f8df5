import numpy as np
import polars as pl
import pytest
from reading import saved

from base_models.core.errors import BlendError
from blend.tables import Vocabulary, attributes, read_attributes

MOVIES = [
    (n, f"Café {n}, The ({1980 + n})", ["Action|Drama", "Drama", "Comedy"][n % 3]) for n in range(1, 31)
]
VOCABULARY = Vocabulary(pl.Series([1, 2, 3, 99]))


@pytest.mark.parametrize(
    "content",
    [
        "movieId,title,genres\n" + "".join('{},"{}",{}\n'.format(*movie) for movie in MOVIES),
        "".join("{}::{}::{}\n".format(*movie) for movie in MOVIES).encode("latin-1"),
    ],
    ids=["movies.csv", "movies.dat"],
)
def test_titles_years_and_lists(tmp_path, content):
    table = read_attributes(saved(tmp_path, content))
    matrix = table.matrix(VOCABULARY).toarray()
    assert [name.split("=")[-1] for name in table.names[1:]] == ["Drama", "Action", "Comedy"]
    assert matrix[:, 1:].tolist() == [[0, 0, 0], [1, 0, 0], [0, 0, 1], [1, 1, 0], [0, 0, 0]]
    assert matrix[1, 0] < matrix[2, 0] < matrix[3, 0] < 0
    assert table.titles(VOCABULARY) == ["", *(movie[1] for movie in MOVIES[:3]), "99"]


def test_u_item_keeps_dates_and_flags_and_drops_links(tmp_path):
    rows = [f"{n}|{title}|01-Jan-{1980 + n}||http://a.b/c?(1995)|{n % 2}|0\n" for n, title, _ in MOVIES]
    table = read_attributes(saved(tmp_path, "".join(rows)))
    assert table.names == ["column_2 year", "column_3 year", "column_6"]
    assert table.matrix(VOCABULARY).toarray()[:, 2].tolist() == [0, 1, 0, 1, 0]


def test_u_user_has_no_number_for_a_postal_code(tmp_path):
    rows = [f"{n}|{20 + n}|{'MF'[n % 2]}|{3000 * n:05}\n" for n in range(1, 31)]
    table = read_attributes(saved(tmp_path, "".join(rows)))
    assert table.names == ["column_2", "column_3=F", "column_3=M"]
    assert table.titles(VOCABULARY) is None


def test_an_outlier_does_not_flatten_a_number():
    table = read_attributes({"id": range(100), "price": [*range(99), 10**12]})
    prices = table.matrix(Vocabulary(table.ids)).toarray()[1:, 0]
    assert prices.dtype == np.float32
    assert prices[:99].std() > 0.7
    assert prices.max() <= 4


def test_width_is_bounded_and_row_order_is_irrelevant(monkeypatch):
    monkeypatch.setattr(attributes, "MAX_FEATURES", 5)
    frame = pl.DataFrame({"id": range(99), "tags": [[f"a{n % 9}", f"b{n % 2}"] for n in range(99)]})
    one, other = read_attributes(frame), read_attributes(frame.reverse())
    assert one.names == other.names == ["tags=b0", "tags=b1", "tags=a0", "tags=a1", "tags=a2"]


def test_refusals():
    with pytest.raises(BlendError, match="'1' has several rows"):
        read_attributes({"id": [1, 1], "genre": ["a", "b"]})
    with pytest.raises(BlendError, match="no usable attribute"):
        read_attributes({"id": [1, 2], "plot": ["One thing.", "Another."]})


def test_users_dat_occupation_codes_are_categories_too(tmp_path):
    table = read_attributes(saved(tmp_path, "".join(f"{n}::{'MF'[n % 2]}::{n % 3}\n" for n in range(90))))
    assert table.names[2:] == ["column_3", "column_3=0", "column_3=1", "column_3=2"]

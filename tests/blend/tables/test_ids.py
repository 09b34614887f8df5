import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import saved

from base_models.core.errors import BlendError
from blend.tables import Vocabulary, canonical_ids, check_ids, read_ids


@pytest.mark.parametrize("repeats", [1, 2000])
def test_spellings(repeats):
    same = ["196", " 196\t", "196.0", "196,0", "196.000000", "1.960000e+02", "\xa0196"]
    kept = ["007", "NA", "9007199254740993", "1.10", "1.000", "007.0", "1e5", "a b", "9.78E+12"]
    result = canonical_ids(pl.Series([*same, *kept, "e\u0301", " ", None] * repeats))
    assert result.to_list() == (["196"] * len(same) + kept + ["é", None, None]) * repeats


def test_floats():
    assert canonical_ids(pl.Series([196.0, np.nan])).to_list() == ["196", None]
    assert canonical_ids(pl.Series([196.0, 1.5, np.nan])).to_list() == ["196", "1.5", None]
    for rounded in pl.Series([2.0**53]), pl.Series([2.0**24], dtype=pl.Float32):
        with pytest.raises(BlendError, match="lost its last digits"):
            canonical_ids(rounded)


@given(st.lists(st.integers(-99, 2**52), min_size=1))
def test_codes_depend_only_on_the_set(numbers):
    ids = pl.Series(numbers)
    codes = Vocabulary(ids).encode(ids)
    assert set(codes) == set(range(1, len(set(numbers)) + 1))
    assert Vocabulary(ids).decode(codes).to_list() == numbers
    for spelt in ids.cast(pl.Float64), " " + ids.cast(pl.String) + ".0":
        assert np.array_equal(Vocabulary(spelt.reverse()).encode(ids), codes)
        assert np.array_equal(Vocabulary(ids).encode(spelt), codes)


@given(st.lists(st.text()), st.lists(st.text()))
def test_extending_and_saving_keep_codes(old, new):
    old, new = pl.Series(old, dtype=pl.String), pl.Series(new, dtype=pl.String)
    first = Vocabulary(old)
    grown = first.extended(new)
    assert np.array_equal(first.encode(new) > 0, [id_ in set(first.texts) for id_ in canonical_ids(new)])
    for copy in grown, Vocabulary.from_state(grown.to_state()), pickle.loads(pickle.dumps(grown)):
        assert np.array_equal(copy.encode(old), first.encode(old))
        assert copy.decode(copy.encode(new)).to_list() == canonical_ids(new).to_list()


def test_integers_become_text_when_text_joins_them():
    assert Vocabulary(pl.Series([7])).extended(pl.Series(["007"])).decode([1, 2]).to_list() == ["7", "007"]


def draw(low, high, n=2000):
    """Low ids are the popular ones."""
    return pl.Series(low + ((high - low) * np.random.default_rng(high).random(n) ** 2).astype(int))


USERS, ITEMS = Vocabulary(pl.Series(range(1, 900))), Vocabulary(pl.Series(range(1, 1700)))


def test_swapped_overlapping_ranges():
    with pytest.raises(BlendError, match=r"swapped.*'1699'"):
        check_ids(draw(1, 1700), draw(1, 900), USERS, ITEMS)
    with pytest.raises(BlendError, match="swapped"):
        check_ids(draw(1, 900), draw(1, 1700), ITEMS, USERS)


def test_swapped_text_ids():
    users, items = (letter + draw(1, 50, 12).cast(pl.String) for letter in "ui")
    with pytest.raises(BlendError, match="swapped"):
        check_ids(items, users, Vocabulary(users), Vocabulary(items))


def test_zeros_stripped_or_added():
    bare = draw(1, 1700)
    padded = bare.cast(pl.String).str.zfill(4)
    for given_ids, trained in (bare, padded), (padded, bare):
        with pytest.raises(BlendError, match=r"item ids.*leading zeros.*here '\d+'.*in training '\d+'"):
            check_ids(draw(1, 900), given_ids, USERS, Vocabulary(trained))


@pytest.mark.parametrize(
    ("users", "items"),
    [
        (draw(900, 1700), draw(1, 900)),
        (draw(1, 1000), draw(1, 900)),
        (draw(1, 1700), draw(1, 1700)),
        (draw(1, 900), draw(1700, 9000)),
        (draw(5000, 6000), draw(7000, 9000)),
        (draw(-50, 0), draw(1, 900)),
        (draw(900, 1700, 3), draw(1, 900, 3)),
    ],
)
def test_newcomers_are_no_mismatch(users, items):
    assert check_ids(users, items, USERS, ITEMS) is None


@pytest.mark.parametrize(
    "content", ["007\n12\n", "item_id\n007\n\n12\n007\n", "allowed\n007\n12", "id,title\n007,A\n12,B\n"]
)
def test_lists_of_ids(tmp_path, content):
    assert read_ids(saved(tmp_path, content)).to_list() == ["007", "12"]


def test_lists_of_names_and_sequences(tmp_path):
    assert read_ids(saved(tmp_path, "Toy Story\nBig Fish\n")).to_list() == ["Toy Story", "Big Fish"]
    assert read_ids(saved(tmp_path, "")).to_list() == []
    assert read_ids(saved(tmp_path, "user,item\n1,2\n"), "item").to_list() == ["2"]
    assert read_ids([196.0, "007", 2**53 + 1]).to_list() == ["196", "007", "9007199254740993"]
    assert read_ids(np.array([3, 3])).to_list() == read_ids({3}).to_list() == ["3"]

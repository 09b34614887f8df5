import numpy as np
import polars as pl
import pytest

from blend.tables import Vocabulary


@pytest.mark.parametrize("known", [range(50), [*map(str, range(50)), "007"]], ids=["numbers", "text"])
@pytest.mark.parametrize(
    "odd", [7, -7, 10**12, None, "7", "007", "+7", " 7", "7 ", "7.0", "7e0", "0", "99", "x"]
)
def test_a_long_column_is_coded_as_a_short_one_is(known, odd):
    vocabulary = Vocabulary(pl.Series(known))
    short = pl.Series([odd, "3" if isinstance(odd, str) else 3])
    np.testing.assert_array_equal(vocabulary.encode(pl.concat([short] * 1500))[:2], vocabulary.encode(short))

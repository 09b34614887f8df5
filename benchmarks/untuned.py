"""The defaults against myFM on tables that played no part in choosing them.

python benchmarks/untuned.py [RATINGS ...] runs generated tables, then a random fifth of each file given.
"""

import sys

import numpy as np
import polars as pl
from harness import print_header, print_row, rmse
from rivals import myfm_flipped

from base_models import NO_TIME
from blend import Blend, generate_ratings
from blend.tables import read_ratings


def tables(paths):
    yield "generated, 5,000 ratings", generate_ratings(5000, seed=11)
    yield "generated, 4 ratings a user", generate_ratings(40_000, 10_000, 3000, seed=12)
    undated = generate_ratings(40_000, seed=13).drop("timestamp")
    yield "generated, no timestamps", undated
    jitter = pl.Series(np.random.default_rng(0).uniform(0, 20, len(undated)))
    yield "the same on 0..100", undated.with_columns(rating=(pl.col("rating") - 1) * 20.0 + jitter)
    yield "the same as 0 or 1", undated.with_columns(rating=(pl.col("rating") > 3).cast(pl.Int8))
    for path in paths:
        ratings = read_ratings(path).ratings
        table = pl.DataFrame({"user": ratings.users, "item": ratings.items, "rating": ratings.values})
        yield (
            path.rpartition("/")[2],
            table if (ratings.times == NO_TIME).any() else table.with_columns(timestamp=ratings.times),
        )


def main(paths):
    print_header("Table", "Blend", "myFM, the better of ranks 4 and 16")
    for name, table in tables(paths):
        table = table.sample(fraction=1, shuffle=True, seed=0)
        test, train = table.head(len(table) // 5), table.tail(-(len(table) // 5))
        ours = Blend(validation="random", cache=False).fit(train).predict(test)
        theirs = (myfm_flipped(train.to_pandas(), test.to_pandas(), rank) for rank in (4, 16))
        best = min(rmse(np.clip(each, train["rating"].min(), train["rating"].max()), test) for each in theirs)
        print_row(name, f"{rmse(ours, test):.4f}", f"{best:.4f}")


if __name__ == "__main__":
    main(sys.argv[1:])

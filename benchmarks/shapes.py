"""Seconds for every model and recipe on generated tables of awkward shapes: python benchmarks/shapes.py"""

import time

import polars as pl
from harness import print_header, print_row

import base_models
from blend import Blend, generate_ratings

N = 500_000


def tables():
    usual = generate_ratings(N)
    heavy = generate_ratings(N, 20_000, 100_000)
    everything = pl.DataFrame({"item": range(1, 100_001)}).select(
        user=0, item="item", rating=pl.col("item") % 5 + 1, timestamp=10**9 + 600 * pl.col("item")
    )
    return {
        "2,000 ratings": generate_ratings(2000),
        "usual": usual,
        "dense": generate_ratings(N, 5000, 120),
        "very sparse": generate_ratings(N, 200_000, 100_000),
        "long text ids": usual.with_columns(
            pl.format("urn:example:" + "x" * 100 + ":{}", c).alias(c) for c in ("user", "item")
        ),
        "one user with 100,000": pl.concat([heavy.head(N - 100_000), everything.cast(heavy.schema)]),
    }


def main():
    shapes = tables()
    kinds = [getattr(base_models, name) for name in base_models.__all__]
    models = [kind for kind in kinds if isinstance(kind, type) and base_models.Model in kind.__mro__[1:]]
    blends = {kind.kind: Blend([kind()], stacker=None) for kind in models} | {
        "fast": Blend(recipe="fast", cache=False)
    }
    print_header(f"Fit {N:,} and predict a tenth", *shapes)
    for name, model in blends.items():
        model.fit(shapes["2,000 ratings"]).predict(shapes["2,000 ratings"])  # Compiles.
        seconds = []
        for table in shapes.values():
            table, started = table.sample(fraction=1, shuffle=True, seed=0), time.perf_counter()
            model.fit(table).predict(table.head(len(table) // 10))
            seconds.append(f"{time.perf_counter() - started:.2f}")
        print_row(name, *seconds)


if __name__ == "__main__":
    main()

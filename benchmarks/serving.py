"""Scoring, lists, updates and intervals: python benchmarks/serving.py SPLIT

SPLIT is a folder with train.parquet and test.parquet, cut at random.
"""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import polars as pl
from harness import measure, print_header, print_row, rmse, run_blend

import blend
from base_models import Pairs

_WRITE_PAIRS = """
import sys, polars as pl
table = pl.read_parquet(sys.argv[1]).drop("rating")
n = int(sys.argv[2])
table.sample(n, with_replacement=True, seed=0).with_columns(pl.col("item").shuffle(1)).write_csv(sys.argv[3])
"""


def train(split, folder, recipe):
    run = run_blend(
        "train", split / "train.parquet", "-o", folder / recipe, "--recipe", recipe, "--validation", "random"
    )
    error = run_blend("evaluate", folder / recipe, split / "test.parquet").result["rmse"]
    print_row(
        f"`blend train --recipe {recipe}`", f"{run.seconds:.1f} s, {run.peak_gb:.2f} GB, RMSE {error:.4f}"
    )
    return run.seconds


def scoring(split, folder):
    for recipe, n in ("default", 10), ("default", 2_000_000), ("default", 20_000_000), ("fast", 20_000_000):
        pairs = folder / f"{n}.csv"
        if not pairs.exists():
            measure("-c", _WRITE_PAIRS, split / "test.parquet", n, pairs)
        run = run_blend("score", folder / recipe, pairs, "-o", folder / "scores.csv")
        rate = f", {n / run.seconds:,.0f} pairs/s" * (n > 10)
        print_row(f"`blend score`, {recipe}, {n:,} pairs", f"{run.seconds:.1f} s{rate}, {run.peak_gb:.2f} GB")


def latency_and_intervals(model, test):
    seconds = np.median(timeit.repeat(lambda: model.predict(test.head(100)), number=1, repeat=101))
    print_row("Warm `predict` of 100 pairs", f"{1000 * seconds:.1f} ms")
    scores = model.predict_table(test, explain=True, interval=0.9).sort("user_support")
    inside = scores["rating"].is_between(scores["lower"], scores["upper"]).to_numpy()
    shares = ", ".join(f"{part.mean():.1%}" for part in np.array_split(inside, 4))
    print_row("Cover of 90% intervals, lightest to heaviest quarter of users", shares)


def lists(model, split, folder, ratings):
    run = run_blend("recommend", folder / "default", "-n", 10, "-o", folder / "lists.parquet")
    print_row("`blend recommend -n 10`, all users", f"{run.seconds:.1f} s, {run.peak_gb:.2f} GB")
    users = ratings.select("user").unique().sort("user").sample(200, seed=0)
    found = model.recommend(users["user"], 10, min_support=20, rank="rating")
    pairs = users.join(ratings.group_by("item").len().filter(pl.col("len") >= 20).select("item"), how="cross")
    pairs = pairs.join(ratings, on=["user", "item"], how="anti")
    codes = model.fitted.users.encode(pairs["user"]), model.fitted.items.encode(pairs["item"])
    unclipped = model.fitted.ensemble.score(Pairs.of(*codes)).values
    best = pairs.with_columns(score=unclipped).sort("score", descending=True).group_by("user").head(10)
    print_row(
        "Share of the exhaustive top 10, for 200 users",
        f"{best.join(found, on=['user', 'item']).height / best.height:.1%}",
    )
    for rank in "rating", "likely":
        top = model.evaluate(split / "test.parquet", top=10, relevant=4, rank=rank)["top"]
        ours, popular = top["blend"]["ndcg"], top["popularity"]["ndcg"]
        print_row(f"nDCG@10 with `--rank {rank}`", f"{ours:.3f}, against {popular:.3f} for popularity")


def updating(model, folder, ratings, test, retraining_seconds):
    newcomers = pl.col("user").is_in(ratings["user"].unique().sort().sample(fraction=0.1, seed=0).to_list())
    partial = blend.Blend(validation="random", cache=False).fit(ratings.filter(~newcomers))
    partial.save(folder / "partial")
    ratings.filter(newcomers).write_parquet(folder / "new.parquet")
    run = run_blend("update", folder / "partial", folder / "new.parquet", "-o", folder / "updated")
    theirs = test.filter(newcomers)
    cold, updated, retrained = (
        rmse(each.predict(theirs), theirs) for each in (partial, blend.load(folder / "updated"), model)
    )
    print_row(
        "`blend update` with a tenth of the users",
        f"{run.seconds:.1f} s, {run.seconds / retraining_seconds:.1%} of a retrain. "
        f"Their RMSE: {cold:.4f} before, {updated:.4f} after, {retrained:.4f} retrained: "
        f"{(cold - updated) / (cold - retrained):.1%} of the gain",
    )


def main(split):
    split = Path(split)
    print_header("What", "Measured")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train(split, folder, "fast")
        retraining_seconds = train(split, folder, "default")
        scoring(split, folder)
        ratings, test = (pl.read_parquet(split / f"{part}.parquet") for part in ("train", "test"))
        model = blend.load(folder / "default")
        latency_and_intervals(model, test)
        lists(model, split, folder, ratings)
        updating(model, folder, ratings, test, retraining_seconds)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)

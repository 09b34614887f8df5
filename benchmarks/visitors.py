"""Speed and accuracy at request time, on a split: a folder with train.parquet and test.parquet.

It trains for both tasks twice: on every user, and without a fifth of them, who then come as visitors.
"""

import argparse
import os
import time
from copy import copy
from pathlib import Path

import numpy as np
import polars as pl
from harness import print_header, print_row, rmse

import blend


def histories(table):
    return {
        user: (rows["item"], rows["rating"], rows["timestamp"]) for (user,), rows in table.group_by("user")
    }


def time_visitors(model, train, note=""):
    visits = list(histories(train.group_by("user").tail(20)).values())[:1000]
    visits = [[column.to_list() for column in visit] for visit in visits]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    model.compile()
    for name, ask in {
        "10 items": lambda visitor: visitor.recommend(10),
        "10 items with reasons": lambda visitor: visitor.recommend(10, why=True),
        "10 predictions": lambda visitor: visitor.predict(visits[0][0][:10]),
    }.items():
        seconds = []
        for visit in visits[: 1000 if name == "10 items" else 200]:
            started = time.perf_counter()
            ask(model.visitor(*visit))
            seconds.append(time.perf_counter() - started)
        median, tail = 1000 * np.quantile(seconds, [0.5, 0.99])
        print_row(f"A visitor with 20 ratings gets {name}{note}", f"{median:.1f} ms; {tail:.1f} ms at 99%")
    os.sched_setaffinity(0, cores)


def ndcg(lists, test):
    hits = test.filter(pl.col("rating") >= 4)
    gains = (
        lists.join(hits, on=["user", "item"])
        .group_by("user")
        .agg(gain=(1 / (pl.col("rank") + 1).log(2)).sum())
    )
    ideal = np.cumsum(1 / np.log2(np.arange(2, 12)))
    users = hits.group_by("user").len().join(gains, on="user", how="left").fill_null(0)
    return float((users["gain"].to_numpy() / ideal[users["len"].clip(1, 10) - 1]).mean())


def compare_with_members(everyone, others, history, test):
    test = test.join(history, on="user", how="semi").sort("user")
    member = ndcg(everyone.recommend(history["user"].unique()), test)
    visitor = ndcg(others.recommend(history=history), test)
    print_row(
        "nDCG@10 as visitors", f"{visitor:.4f}, against {member:.4f} as members: {visitor / member:.1%}"
    )
    visitors = {user: others.visitor(*rows) for user, rows in histories(history).items()}
    for name, asked in ("dated", test), ("undated", test.drop("timestamp")):
        stranger, member = (rmse(model.predict(asked), test) for model in (others, everyone))
        parts = [
            visitors[user].predict(rows["item"], rows.get_column("timestamp", default=None))
            for (user,), rows in asked.group_by("user", maintain_order=True)
        ]
        visitor = rmse(np.concatenate(parts), test)
        share = (stranger - visitor) / (stranger - member)
        figures = (
            f"{visitor:.4f}; {member:.4f} as members, {stranger:.4f} as strangers: {share:.1%} of the gain"
        )
        print_row(f"RMSE as visitors, {name}", figures)


def check_reasons(model, train):
    """Take out the named items, or as many others at random, and score the listed item again."""
    rng, drops = np.random.default_rng(0), []
    for _, rows in sorted(
        train.filter(pl.col("user").is_in(range(1, 61))).partition_by("user", as_dict=True).items()
    ):
        columns = "item", "rating", "timestamp"
        for item, score, named in (
            model.visitor(*rows.select(columns)).recommend(5, why=True)["item", "score", "why"].rows()
        ):
            others = rng.choice(np.setdiff1d(rows["item"], named), len(named), replace=False)
            left = (rows.filter(~pl.col("item").is_in(list(out))).select(columns) for out in (named, others))
            drops.append(
                [score - model.visitor(*rest).recommend(1, allow=[item])["score"][0] for rest in left]
            )
    named, others = np.array(drops).T
    figures = (
        f"{named.mean():.2f}, against {others.mean():.2f} for others; more for {np.mean(named > others):.1%}"
    )
    print_row("Fall in the score without the named reasons", figures)


def check_forgetting(model, test):
    users = test["user"].unique().sort()[::100]
    rest = test.filter(~pl.col("user").is_in(users.to_list()))
    started = time.perf_counter()
    fewer = copy(model).forget(users)
    seconds, moves = time.perf_counter() - started, fewer.predict(rest) - model.predict(rest)
    print_row(
        f"Forgetting {len(users)} users",
        f"{seconds:.1f} s; other predictions move by {np.abs(moves).max():.1g} at most",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder in which the two blends are kept between runs")
    options = parser.parse_args()
    train, test = (pl.read_parquet(options.split / f"{part}.parquet") for part in ("train", "test"))
    train, absent = train.sort("user", "timestamp"), pl.col("user") % 5 == 0

    def trained(name, table):
        if options.keep and (options.keep / name).exists():
            return blend.load(options.keep / name)
        model = blend.Blend(task="both", cache=False).fit(table)
        if options.keep:
            model.save(options.keep / name)
        return model

    everyone, others = trained("everyone", train), trained("others", train.filter(~absent))
    print_header("What", "Measured")
    time_visitors(everyone, train)
    compare_with_members(everyone, others, train.filter(absent), test)
    check_reasons(everyone, train)
    for diversity in 0, 0.3, 0.5, 0.7:
        found = everyone.evaluate(test, diversity=diversity).top.blend
        print_row(f"`--diversity {diversity}`", f"nDCG@10 {found.ndcg:.4f}, diversity {found.diversity:.3f}")
    check_forgetting(everyone, test)
    copies = [train.with_columns(pl.col("user") + number * train["user"].max()) for number in range(1, 10)]
    time_visitors(everyone.update(pl.concat(copies)), train, ", with ten times the users")

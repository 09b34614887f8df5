"""Test nDCG and speed of stacked lists on splits, each a folder with train.parquet and test.parquet.

A folder's name may end in its validation scheme, as in `beauty-next`. Otherwise the scheme is `random`.
"""

import argparse
import time
from pathlib import Path
from typing import get_args

from harness import print_header, print_row

from blend import Blend, Recipe
from blend.training.folds import Scheme


def measure_split(split, options):
    train, test = split / "train.parquet", split / "test.parquet"
    ending = split.name.rpartition("-")[2]
    settings = {"validation": ending if ending in get_args(Scheme) else "random", "cache": False}
    started = time.perf_counter()
    model = Blend(task="lists", recipe=options.recipe, **settings).fit(train)
    trained = time.perf_counter()
    n_users = model.recommend(n=options.top)["user"].n_unique()
    speed = n_users / (time.perf_counter() - trained)

    validation, rankers = model.fitted.list_validation, Recipe.from_dict(model.fitted.recipe).rankers
    best = [ranker for ranker in rankers if ranker.label == validation.best_ranker]
    alone = Blend(task="lists", rankers=best, stacker=None, **settings).fit(train)
    served, single = (each.evaluate(test, top=options.top).top for each in (model, alone))
    print_row(
        split.name,
        f"{served.blend.ndcg:.4f} ({validation.served})",
        f"{single.blend.ndcg:.4f} ({validation.best_ranker})",
        f"{served.popularity.ndcg:.4f}",
        f"{trained - started:.0f}",
        f"{speed:,.0f}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", nargs="+", type=Path)
    parser.add_argument("--top", type=int, default=10, help="the length of the lists")
    parser.add_argument("--recipe", default="default")
    options = parser.parse_args()
    print_header("Split", f"nDCG@{options.top}", "Best ranker", "Popularity", "Seconds", "Users/s")
    for split in options.splits:
        measure_split(split, options)

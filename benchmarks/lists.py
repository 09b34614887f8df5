"""Train a blend of lists on each split, and judge it: python benchmarks/lists.py SPLIT [SPLIT ...]

SPLIT is a folder with train.parquet and test.parquet. Its name may end in the validation scheme. A hit is a
test event with no rating, or with one in the top quarter of the scale.
"""

import argparse
import time
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
from harness import print_header, print_row
from scipy.sparse import csr_array

from base_models import Events, Pairs
from base_models.core.threads import thread_budget
from blend.ensemble import ListEnsemble
from blend.progress import Progress
from blend.runners import LocalRunner
from blend.stackers.list_metrics import find_hits, score_lists
from blend.storage.cache import JobCache
from blend.training.folds import Scheme
from blend.training.lists import default_rankers, train_lists
from blend.training.presets import PRESETS


def read_split(folder):
    """The training and the test events. Ids that only the test has get the last codes."""
    tables = [pl.read_parquet(Path(folder) / f"{part}.parquet") for part in ("train", "test")]
    ids = {
        side: pl.concat(table[side].unique().sort() for table in tables).unique(maintain_order=True)
        for side in ("user", "item")
    }
    return as_events(tables[0], ids), as_events(tables[1], ids)


def as_events(table, ids):
    users, items = (table[side].replace_strict(own, range(1, len(own) + 1)) for side, own in ids.items())
    pairs = Pairs.of(users, items, table.get_column("timestamp", default=None))
    values = table.get_column("rating", default=np.full(len(table), np.nan))
    return Events.build(pairs, values, users.max() + 1, items.max() + 1)


def ndcg(top, train, test, n):
    """The mean over the users with a hit to find. `top(users, n)` gives their lists."""
    hits = test.subset(train.likes(test.values))
    users = np.flatnonzero(hits.user_counts)
    wanted = csr_array((hits.counts, (hits.users, hits.items)))[users]
    return score_lists(find_hits(top(users, n), wanted), hits.user_counts[users]).ndcg.mean()


def measure_split(folder, options):
    train, test = read_split(folder)
    ending = Path(folder).name.rpartition("-")[2]
    recipe = PRESETS[options.recipe](train).unfitted(
        rankers=default_rankers(train, options.recipe),
        validation=ending if ending in get_args(Scheme) else "random",
    )
    started, cpu = time.perf_counter(), time.process_time()
    blend, validation = train_lists(train, recipe, 0, LocalRunner(), JobCache(max_bytes=0), Progress())
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu

    started = time.perf_counter()
    lists = blend.top(np.arange(train.n_users), options.top).items
    speed = train.n_users / (time.perf_counter() - started)
    served = ndcg(lambda users, _: lists[users * (users < train.n_users)], train, test, options.top)
    best = [ranker for ranker in blend.rankers if ranker.label == validation.best_ranker]
    alone = ListEnsemble(events=train, rankers=best)
    single = ndcg(lambda users, n: alone.top(users, n).items, train, test, options.top)
    held_out = validation.served_ndcg.mean(), validation.best_ranker_ndcg.mean()
    print_row(
        Path(folder).name,
        f"{validation.served} {served:.4f}",
        f"{validation.best_ranker} {single:.4f}",
        "{:.4f}, {:.4f}".format(*held_out),
        *(f"{figure:,.0f}" for figure in (seconds, cpu, speed)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", nargs="+")
    parser.add_argument("--top", type=int, default=10, help="the length of the lists")
    parser.add_argument("--recipe", choices=PRESETS, default="default")
    parser.add_argument("--jobs", type=int, help="threads; by default, every core")
    options = parser.parse_args()
    quality = f"nDCG@{options.top}"
    print_header("Split", quality, "Best ranker", "Both in validation, @10", "Seconds", "CPU s", "Users/s")
    with thread_budget(options.jobs):
        for split in options.splits:
            measure_split(split, options)

"""Race each model against its peer: python benchmarks/peers.py SPLIT [MODEL ...]

SPLIT is a folder with train.parquet and test.parquet. Every entrant runs in a process of its own, and is
timed from a pandas table with raw ids to predictions. Quick entrants report their median of five runs.
A ranker is timed from coded events to a list of ten for every test user, and judged by nDCG.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rivals
from harness import measure, print_header, print_row, rmse

RACES = {
    "BiasedMF": ({"n_epochs": 8}, "surprise_svd"),
    "ALS": ({"n_factors": 64, "n_epochs": 8}, "cmfrec_als"),
    "SVDpp": ({"n_epochs": 8}, "surprise_svdpp"),
    "ItemKNN": ({}, "surprise_knn"),
    "BayesianMF": ({"n_epochs": 12}, "myfm_flipped"),
}
LIST_RACES = {"ImplicitALS": ({"reg": 55}, "implicit_als")}


def run_entrant(split, name):
    ours = name in RACES | LIST_RACES
    is_ranker = name in LIST_RACES or name in (peer for _, peer in LIST_RACES.values())
    run, judge = (_list_race if is_ranker else _rating_race)(split, name)
    seconds = []
    while len(seconds) < 6 and (ours or sum(seconds) < 20):
        started = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - started)
    typical = statistics.median(seconds[1:] or seconds)
    print(json.dumps({"first": seconds[0], "seconds": typical, "quality": judge(answer)}))


def _rating_race(split, name):
    train, test = (pd.read_parquet(Path(split) / f"{part}.parquet") for part in ("train", "test"))
    entrant = _ours(name) if name in RACES else getattr(rivals, name)
    scale = train["rating"].min(), train["rating"].max()
    return lambda: entrant(train, test), lambda predictions: rmse(np.clip(predictions, *scale), test)


def _list_race(split, name):
    import base_models
    from blend.ensemble import ListEnsemble
    from blend.stackers.list_metrics import find_hits, score_lists

    events, users, wanted = _read_events(split)

    def run():
        if name not in LIST_RACES:
            return getattr(rivals, name)(events.histories().matrix(), users, 10)
        ranker = getattr(base_models, name)(**LIST_RACES[name][0]).fit(events)
        return ListEnsemble(events=events, rankers=[ranker]).top(users, 10).items

    return run, lambda lists: score_lists(find_hits(lists, wanted), np.diff(wanted.indptr)).ndcg.mean()


def _read_events(split):
    """The training events, the users with a hit in the test, and a row of those hits for each."""
    from base_models import Events, Pairs

    parts = [pd.read_parquet(Path(split) / f"{part}.parquet") for part in ("train", "test")]
    table, in_test = pd.concat(parts), np.repeat([False, True], list(map(len, parts)))
    users, items = (pd.factorize(table[side])[0] + 1 for side in rivals.PAIR)
    pairs, values = Pairs.of(users, items), np.asarray(table.get("rating", np.full(len(table), np.nan)))
    train, test = (
        Events.build(pairs.take(rows), values[rows], users.max() + 1, items.max() + 1)
        for rows in (~in_test, in_test)
    )
    hits = test.subset(train.likes(test.values))
    judged = np.flatnonzero(hits.user_counts)
    return train, judged, hits.histories(judged).matrix()


def _ours(name):
    import base_models
    from blend import Blend

    model = getattr(base_models, name)(**RACES[name][0])
    return lambda train, test: Blend([model], stacker=None, cache=False).fit(train).predict(test)


def main(split, *names):
    for races, metric in (RACES, "RMSE"), (LIST_RACES, "nDCG@10"):
        if chosen := {name: race for name, race in races.items() if name in (names or races)}:
            _race(split, chosen, metric)


def _race(split, races, metric):
    print_header("Model", "Seconds", "GB", metric, "Peer", "Seconds", "GB", metric, "Ratio", "Compiling, s")
    for name, (settings, peer) in races.items():
        with tempfile.TemporaryDirectory() as empty:
            cold, ours = (
                measure(__file__, "--run", split, name, environment={"NUMBA_CACHE_DIR": empty})
                for _ in range(2)
            )
        theirs = measure(__file__, "--run", split, peer)
        figures = [
            (f"{run.result['seconds']:.2f}", f"{run.peak_gb:.2f}", f"{run.result['quality']:.4f}")
            for run in (ours, theirs)
        ]
        ratio = theirs.result["seconds"] / ours.result["seconds"]
        lead = (ours.result["quality"] - theirs.result["quality"]) * (-1 if metric == "RMSE" else 1)
        verdict = f"{ratio:.1f}x" if lead >= 0 else "none: less accurate"
        call = f"`{name}({', '.join(f'{key}={value}' for key, value in settings.items())})`"
        print_row(
            call,
            *figures[0],
            peer,
            *figures[1],
            verdict,
            f"{cold.result['first'] - ours.result['first']:.0f}",
        )


if __name__ == "__main__":
    if len(sys.argv) < 2 or (sys.argv[1] != "--run" and set(sys.argv[2:]) - {*RACES, *LIST_RACES}):
        sys.exit(__doc__)
    run_entrant(*sys.argv[2:]) if sys.argv[1] == "--run" else main(*sys.argv[1:])

"""Race each model against its peer: python benchmarks/peers.py SPLIT [MODEL ...]

SPLIT is a folder with train.parquet and test.parquet. Every entrant runs in a process of its own, and is
timed from a pandas table with raw ids to predictions. Quick entrants report their median of five runs.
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


def run_entrant(split, name):
    train, test = (pd.read_parquet(Path(split) / f"{part}.parquet") for part in ("train", "test"))
    entrant = _ours(name) if name in RACES else getattr(rivals, name)
    seconds = []
    while len(seconds) < 6 and (name in RACES or sum(seconds) < 20):
        started = time.perf_counter()
        predictions = entrant(train, test)
        seconds.append(time.perf_counter() - started)
    error = rmse(np.clip(predictions, train["rating"].min(), train["rating"].max()), test)
    print(
        json.dumps({"first": seconds[0], "seconds": statistics.median(seconds[1:] or seconds), "rmse": error})
    )


def _ours(name):
    import base_models
    from blend import Blend

    model = getattr(base_models, name)(**RACES[name][0])
    return lambda train, test: Blend([model], stacker=None, cache=False).fit(train).predict(test)


def main(split, *names):
    print_header("Model", "Seconds", "GB", "RMSE", "Peer", "Seconds", "GB", "RMSE", "Ratio", "Compiling, s")
    for name in names or RACES:
        settings, peer = RACES[name]
        with tempfile.TemporaryDirectory() as empty:
            cold, ours = (
                measure(__file__, "--run", split, name, environment={"NUMBA_CACHE_DIR": empty})
                for _ in range(2)
            )
        theirs = measure(__file__, "--run", split, peer)
        figures = [
            (f"{run.result['seconds']:.2f}", f"{run.peak_gb:.2f}", f"{run.result['rmse']:.4f}")
            for run in (ours, theirs)
        ]
        ratio = theirs.result["seconds"] / ours.result["seconds"]
        verdict = f"{ratio:.1f}x" if ours.result["rmse"] <= theirs.result["rmse"] else "none: less accurate"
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
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    run_entrant(*sys.argv[2:]) if sys.argv[1] == "--run" else main(*sys.argv[1:])

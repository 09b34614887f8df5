"""`blend stack` on 100 generated columns of 1.4 million rows, the size of the Netflix probe."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from harness import print_header, print_row, run_blend

N_ROWS, N_COLUMNS = 1_400_000, 100


def write_files(folder, extension, wide):
    """Out-of-fold rows and as many test rows: a table of each, or a shuffled file for each model."""
    rng = np.random.default_rng(0)
    write = getattr(pl.DataFrame, f"write_{extension}")
    for part in "oof", "test":
        (folder / part).mkdir()
        signal, shared_error = rng.normal(3.6, 0.6, N_ROWS), rng.normal(0, 0.2, N_ROWS)
        noises = (rng.normal(0, 0.15 + number / 500, N_ROWS) for number in range(N_COLUMNS))
        columns = {f"m{number}": (signal + shared_error + own).round(4) for number, own in enumerate(noises)}
        table = pl.DataFrame(columns).with_row_index("id")
        if wide:
            write(table, folder / part / f"all.{extension}")
        for seed, name in enumerate(() if wide else columns):
            own = table.select("id", prediction=name).sample(fraction=1, shuffle=True, seed=seed)
            write(own, folder / part / f"{name}.{extension}")
        if part == "oof":
            truth = pl.DataFrame({"rating": signal + rng.normal(0, 0.85, N_ROWS)}).with_row_index("id")
            truth.write_parquet(folder / "truth.parquet")


def main():
    print_header("Files", "Seconds", "Peak GB")
    for extension, wide in ("csv", True), ("csv", False), ("parquet", False):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            # In a process of its own, or its memory would count towards the command's peak.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(write_files, folder, extension, wide).result()
            run = run_blend(
                *("stack", "--truth", folder / "truth.parquet", "--on", "id", "--target", "rating"),
                *("--oof", folder / "oof", "--test", folder / "test", "-o", folder / "out.parquet"),
            )
            files = f"{'Two wide' if wide else '200 shuffled'} {extension} files"
            print_row(files, f"{run.seconds:.1f}", f"{run.peak_gb:.2f}")


if __name__ == "__main__":
    main()

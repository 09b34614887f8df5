"""`blend stack` on 100 generated columns of 1.4 million rows, the size of the Netflix probe."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import print_header, print_row, run_blend

N_ROWS, N_COLUMNS = 1_400_000, 100


def write_files(folder, extension):
    """A file per model, in a row order of its own, for out-of-fold rows and for as many test rows."""
    rng = np.random.default_rng(0)
    write = getattr(pl.DataFrame, f"write_{extension}")
    for part in "oof", "test":
        (folder / part).mkdir()
        signal, shared_error = rng.normal(3.6, 0.6, N_ROWS), rng.normal(0, 0.2, N_ROWS)
        for column in range(N_COLUMNS):
            values = (signal + shared_error + rng.normal(0, 0.15 + column / 500, N_ROWS)).round(4)
            table = pl.DataFrame({"prediction": values}).with_row_index("id")
            write(
                table.sample(fraction=1, shuffle=True, seed=column), folder / part / f"m{column}.{extension}"
            )
        if part == "oof":
            truth = pl.DataFrame({"rating": signal + rng.normal(0, 0.85, N_ROWS)}).with_row_index("id")
            truth.write_parquet(folder / "truth.parquet")


def main():
    print_header("Files", "Seconds", "Peak GB")
    for extension in "parquet", "csv":
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_files(folder, extension)
            run = run_blend(
                *("stack", "--truth", folder / "truth.parquet", "--on", "id", "--target", "rating"),
                *("--oof", folder / "oof", "--test", folder / "test", "-o", folder / "out.parquet"),
                *("--stacker", "linear"),
            )
            print_row(f"200 shuffled {extension} files", f"{run.seconds:.1f}", f"{run.peak_gb:.2f}")


if __name__ == "__main__":
    main()

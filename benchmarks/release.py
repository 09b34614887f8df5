"""Whole commands of this code against those of an earlier checkout, which run in turn.

Each split is a folder with train.parquet and test.parquet. Scoring and compiling are timed on the first.
"""

import argparse
import compileall
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import measure, print_header, print_row

import blend

N_PAIRS = 2_000_000
_RUN_FROM = "import sys; sys.path.insert(0, sys.argv.pop(1)); from blend.cli import main; main()"


class Checkout:
    def __init__(self, source, folder):
        self.source, self.folder, self.artifact = source.resolve(), folder, folder / "artifact"
        folder.mkdir()
        for package in "base_models", "blend":  # As installing does.
            compileall.compile_dir(source / package, quiet=1)

    def run(self, *arguments, kernels="kernels"):
        environment = {"NUMBA_CACHE_DIR": str(self.folder / kernels)}
        return measure("-c", _RUN_FROM, self.source, *arguments, "--json", environment=environment)

    def train(self, split, recipe="default"):
        options = "--like", split / "test.parquet", "--recipe", recipe, "-o", self.artifact
        return self.run("train", split / "train.parquet", *options).seconds

    def score(self, pairs, **options):
        return self.run("score", self.artifact, pairs, "-o", self.folder / "scores.csv", **options).seconds

    def rmse(self, split):
        return self.run("evaluate", self.artifact, split / "test.parquet").result["rmse"]

    def megabytes(self):
        return sum(file.stat().st_size for file in self.artifact.rglob("*") if file.is_file()) / 1e6


def compare(what, figures, *more):
    before, now = figures
    print_row(what, f"{before:.2f}", f"{now:.2f}", f"{before / now:.2f}x", *more or [""])


def race_training(both, split, recipe):
    seconds = [each.train(split, recipe) for each in both]
    errors = "{:.4f}, {:.4f}".format(*(each.rmse(split) for each in both))
    compare(f"`train`, `{recipe}`, {split.name}, s", seconds, errors)
    compare("Its artifact, MB", [each.megabytes() for each in both])
    return seconds


def best_of(n_runs, both, pairs):
    return np.min([[each.score(pairs) for each in both] for _ in range(n_runs)], axis=0)


def race_scoring(both, split, folder):
    pairs = pl.read_parquet(split / "test.parquet").drop("rating")
    pairs.head(1).write_csv(one := folder / "one.csv")
    pairs = pairs.sample(N_PAIRS, with_replacement=True, seed=0)
    pairs = pairs.with_columns(pl.col("item").shuffle(1))
    pairs.write_csv(many := folder / "many.csv")
    warm = best_of(10, both, one)
    compare("`score`, one pair, s", warm)
    compare(f"`score`, {N_PAIRS:,} pairs, s", best_of(3, both, many))
    if "timestamp" in pairs:  # A user's queries at one time share work, and these rarely do.
        pairs.with_columns(pl.col("timestamp") + pl.int_range(N_PAIRS) % 3600).write_csv(many)
        compare("The same, spread over an hour, s", best_of(3, both, many))
    cold = [min(each.score(one, kernels=f"none yet {n}") for n in range(2)) for each in both]
    compare("Compiling in a first `score`, s", [a - b for a, b in zip(cold, warm, strict=True)])


def compile_for(both, ratings, folder):
    """Other data needs a few more kernels, which a short run compiles."""
    ratings.write_parquet(few := folder / "few.parquet")
    for each in both:
        each.run("train", few, "-o", each.artifact)


def race_generated(both, millions, folder):
    compile_for(both, blend.generate_ratings(3000), folder)
    ratings, table = folder / "ratings.csv", f"blend.generate_ratings({millions * 1e6:.0f})"
    measure("-c", f"import blend, sys; {table}.write_csv(sys.argv[1])", ratings)
    runs = [each.run("train", ratings, "-o", each.artifact) for each in both]
    compare(f"`train`, `default`, {millions:g} million generated ratings, s", [run.seconds for run in runs])
    compare("Its peak memory, MB", [run.peak_gb * 1e3 for run in runs])


def race_splits(both, splits, best, folder):
    first, *others = splits
    cold = [each.train(first) for each in both]
    warm = race_training(both, first, "default")
    compare("Compiling in a first `train`, s", [a - b for a, b in zip(cold, warm, strict=True)])
    race_scoring(both, first, folder)
    for split in others:
        compile_for(both, pl.read_parquet(split / "train.parquet").sample(3000, seed=0), folder)
        race_training(both, split, "default")
    if best:
        race_training(both, first, "best")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="a checkout of the earlier commit")
    parser.add_argument("splits", nargs="*", type=Path)
    parser.add_argument("--best", action="store_true", help="also train that recipe on the first split")
    parser.add_argument("--millions", type=float, help="also train on this many generated ratings")
    options = parser.parse_args()
    print_header("Command", "Earlier", "Now", "Ratio", "Test RMSE, earlier and now")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        both = Checkout(options.earlier, folder / "old"), Checkout(Path(__file__).parents[1], folder / "new")
        if options.splits:
            race_splits(both, options.splits, options.best, folder)
        if options.millions:
            race_generated(both, options.millions, folder)


if __name__ == "__main__":
    main()

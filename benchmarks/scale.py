"""Time and memory of `blend train` on generated ratings, which show cost and not accuracy.

100 million ratings have the shape of the Netflix Prize data.
"""

import argparse
import tempfile
from pathlib import Path

from harness import measure, print_header, print_row, run_blend


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", help="separated by commas")
    parser.add_argument("millions", nargs="+", type=float)
    parser.add_argument("--task", default="ratings", choices=["ratings", "lists"])
    parser.add_argument("--items", type=int, help="by default, they grow with the ratings")
    options = parser.parse_args()
    print_header(
        "Ratings", "Recipe", "Seconds", "Seconds per million", "Peak GB", "Bytes per rating", "Trained"
    )
    for millions in options.millions:
        with tempfile.TemporaryDirectory() as folder:
            ratings, artifact = Path(folder) / "ratings.csv", Path(folder) / "artifact"
            table = f"blend.generate_ratings({millions * 1e6:.0f}, n_items={options.items})"
            measure("-c", f"import blend, sys; {table}.write_csv(sys.argv[1])", ratings)
            for recipe in options.recipes.split(","):
                run = run_blend("train", ratings, "-o", artifact, "--recipe", recipe, "--task", options.task)
                entries = run.result["leaderboard"] or run.result["list_leaderboard"]
                trained = [row for row in entries if row["role"] in ("model", "ranker")]
                print_row(
                    *(f"{millions:g} million", recipe, f"{run.seconds:.0f}", f"{run.seconds / millions:.1f}"),
                    *(f"{run.peak_gb:.2f}", f"{run.peak_gb * 1e3 / millions:.0f}"),
                    ", ".join("{name} ({seconds:.0f} s)".format(**row) for row in trained),
                )


if __name__ == "__main__":
    main()

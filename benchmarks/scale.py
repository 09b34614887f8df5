"""Time and memory of `blend train` on generated ratings: python benchmarks/scale.py RECIPE MILLIONS ...

100 million ratings have the shape of the Netflix Prize data. Generated ratings show cost, not accuracy.
"""

import sys
import tempfile
from pathlib import Path

from harness import measure, print_header, print_row, run_blend


def main(recipes, *sizes):
    print_header(
        "Ratings", "Recipe", "Seconds", "Seconds per million", "Peak GB", "Bytes per rating", "Trained"
    )
    for millions in map(float, sizes):
        with tempfile.TemporaryDirectory() as folder:
            ratings = Path(folder) / "ratings.csv"
            measure(
                "-c",
                f"import blend, sys; blend.generate_ratings({millions * 1e6:.0f}).write_csv(sys.argv[1])",
                ratings,
            )
            for recipe in recipes.split(","):
                run = run_blend("train", ratings, "-o", Path(folder) / "artifact", "--recipe", recipe)
                models = [row for row in run.result["leaderboard"] if row["role"] == "model"]
                print_row(
                    *(f"{millions:g} million", recipe, f"{run.seconds:.0f}", f"{run.seconds / millions:.1f}"),
                    *(f"{run.peak_gb:.2f}", f"{run.peak_gb * 1e3 / millions:.0f}"),
                    ", ".join("{name} ({seconds:.0f} s)".format(**row) for row in models),
                )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)

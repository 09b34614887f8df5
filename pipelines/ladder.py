"""Show what each idea of the Netflix Prize adds, step by step: python pipelines/ladder.py [RATINGS]"""

import sys
from pathlib import Path

import blend

RECIPE = Path(__file__).parent / "recipes" / "ladder.toml"


def main(ratings: str | None = None) -> None:
    if ratings is None:
        print("No file was given, so these ratings are generated.")
    model = blend.Blend(recipe=RECIPE, verbose=True).fit(ratings or blend.generate_ratings(100_000))
    errors = dict(model.leaderboard_.select("name", "rmse").iter_rows())
    for step in model.models_:
        print(f"{step:<20} {errors[step]:.4f}")
    print(f"{'blend':<20} {model.leaderboard_.filter(role='stacker', used=True)['rmse'].item():.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) <= 2 else sys.exit(__doc__)

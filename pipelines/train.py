"""Train a blend and save it: python pipelines/train.py RATINGS ARTIFACT [RECIPE]"""

import sys

import blend


def main(ratings: str, artifact: str, recipe: str = "default") -> None:
    model = blend.Blend(recipe=recipe, verbose=True).fit(ratings)
    model.save(artifact)
    for row in model.leaderboard_.iter_rows(named=True):
        print("{name:<20} {rmse:.4f}".format(**row))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)

"""The nightly job: check, update or retrain, promote, score and recommend.

    python pipelines/nightly.py artifacts/live tonight.csv --pairs pairs.csv

It exits with 1 if a check failed. The outputs are then still written, by the blend in use.
"""

import argparse
import sys

import blend


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("live", help="the artifact in use")
    parser.add_argument("ratings", help="the ratings since the last run")
    parser.add_argument("--retrain", metavar="ALL", help="train afresh on these ratings")
    parser.add_argument("--recipe", help="for --retrain, in place of the live blend's")
    parser.add_argument("--on", help="trusted ratings on which the new blend must be no worse")
    parser.add_argument("--tolerance", type=float, help="the rise in RMSE that still passes")
    parser.add_argument("--accept", action="store_true", help="take the ratings even if they look corrupt")
    parser.add_argument("--unrated", metavar="VALUE", help='the value that means "not rated", or none')
    parser.add_argument("--user-features", help="new or changed attributes of users")
    parser.add_argument("--item-features", help="new or changed attributes of items")
    parser.add_argument("--retired", metavar="FILE", help="all items that are no longer to be listed")
    parser.add_argument("--forget", metavar="FILE", help="users to erase, also from the backup")
    parser.add_argument("--pairs", help="pairs to score")
    parser.add_argument("--scores", default="scores.parquet", help="where their scores go")
    parser.add_argument("--lists", default="lists.parquet", help="where the lists go")
    parser.add_argument("-n", type=int, default=10, help="items per user")
    parser.add_argument("--rank", choices=["rating", "likely"], default="likely")
    options = vars(parser.parse_args(arguments))
    try:
        night = blend.nightly(columns=blend.Columns(unrated=options.pop("unrated")), verbose=True, **options)
    except blend.BlendError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    print(night.reason)
    return 0 if night.passed else 1


if __name__ == "__main__":
    sys.exit(main())

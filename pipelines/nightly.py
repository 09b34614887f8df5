"""The nightly job: update or retrain, compare, promote, score and recommend.

    python pipelines/nightly.py artifacts/live tonight.csv --pairs pairs.csv

It exits with 1 if the candidate was worse. The outputs are then still written, by the blend in use.
"""

import argparse
import sys
from pathlib import Path

import polars as pl

import blend
from blend.storage.atomic import check_output
from blend.tables import Source, canonical_ids, read_batches

HELD_OUT_SHARE = 0.2


def read_rows(path: Path, live: blend.Blend) -> tuple[pl.DataFrame, pl.Series, blend.Columns]:
    """The rows as given, the pair of ids in each, and which column is which."""
    batches = list(read_batches(path, remembered=live.fitted.columns, need_rating=True))
    ids = [pl.DataFrame({"user": canonical_ids(b.users), "item": canonical_ids(b.items)}) for b in batches]
    rows = pl.concat([batch.rows for batch in batches], how="vertical_relaxed")
    return rows, pl.concat(ids).to_struct(), batches[-1].columns


def challenge(live: blend.Blend, args: argparse.Namespace) -> tuple[blend.Blend, Source]:
    """A candidate, and ratings to judge it on that it has not seen."""
    rows, pairs, _ = read_rows(args.ratings, live)
    distinct = pairs.unique(maintain_order=True)
    held_out = distinct.sample(
        0 if args.on else max(int(HELD_OUT_SHARE * len(distinct)), 1), seed=0
    ).implode()
    if args.retrain:
        past, past_pairs, columns = read_rows(args.retrain, live)
        candidate = blend.Blend(recipe=args.recipe, random_state=live.random_state, verbose=True)
        candidate.fit(past.filter(~past_pairs.is_in(held_out)), columns=columns)
    else:
        candidate = blend.load(args.live)
    tested = pairs.is_in(held_out)
    if not tested.all():
        candidate.update(rows.filter(~tested))
    return candidate, args.on or rows.filter(tested)


def promote(args: argparse.Namespace) -> bool:
    """Replace the live artifact unless the candidate is worse, and say whether the gate passed."""
    live = blend.load(args.live)
    if not args.retrain and blend.load(args.live).update(args.ratings).fitted.data == live.fitted.data:
        print("The live blend already holds these ratings.")
        return True
    candidate, test = challenge(live, args)
    result = blend.compare(live, candidate, test, tolerance=args.tolerance)
    print(
        "The candidate is {verdict}: RMSE {new_rmse:.4f} against {old_rmse:.4f} on {rows:,} ratings.".format(
            **result
        )
    )
    if result["passed"]:
        candidate.update(args.ratings)  # Now the held-out ratings too.
        live.save(f"{args.live.resolve()}.previous")
        candidate.save(args.live)
        print(f"Promoted it to {args.live}.")
    return bool(result["passed"])


def serve(args: argparse.Namespace) -> None:
    live = blend.load(args.live, verbose=True)
    if args.pairs:
        live.predict_file(args.pairs, args.scores)
    live.recommend_file(args.lists, n=args.n, rank=args.rank)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("live", type=Path, help="the artifact in use")
    parser.add_argument("ratings", type=Path, help="the ratings since the last run")
    parser.add_argument("--retrain", type=Path, metavar="ALL", help="train afresh on these ratings")
    parser.add_argument("--recipe", help="for --retrain: fast, default, best or a TOML file")
    parser.add_argument("--on", type=Path, help="ratings for the gate (default: a fifth of the new ones)")
    parser.add_argument("--tolerance", type=float, help="the rise in RMSE that still passes")
    parser.add_argument("--pairs", type=Path, help="pairs to score")
    parser.add_argument("--scores", type=Path, default="scores.parquet", help="where their scores go")
    parser.add_argument("--lists", type=Path, default="lists.parquet", help="where the lists go")
    parser.add_argument("-n", type=int, default=10, help="items per user")
    parser.add_argument("--rank", choices=["rating", "likely"], default="rating")
    args = parser.parse_args(arguments)
    try:
        inputs = [args.live, args.ratings, args.retrain, args.on, args.pairs]
        check_output(args.scores, inputs)
        check_output(args.lists, inputs)
        passed = promote(args)
        serve(args)
    except blend.BlendError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

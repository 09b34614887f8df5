"""Test RMSE of a recipe on splits, each a folder with train.parquet and test.parquet."""

import argparse
import time
from pathlib import Path

import polars as pl
from harness import print_header, print_row, rmse

from blend import Blend
from blend.report.contributions import losses_if_dropped


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", nargs="+", type=Path)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--validation", nargs="+", help="by default, the scheme that suits the test pairs")
    parser.add_argument("--no-time", action="store_true", help="train without timestamps")
    parser.add_argument("--to-score", action="store_true", help="tell training which pairs were rated")
    parser.add_argument("--metric")
    parser.add_argument("--save", type=Path, help="a folder for the artifacts")
    options = parser.parse_args()
    print_header(
        "Split",
        "Validation",
        "Seconds",
        "Blend",
        "MAE",
        "Best model",
        "Its RMSE",
        "Undated",
        "Stacker",
        "Kept",
    )
    losses = {}
    for split in options.splits:
        train, test = (pl.read_parquet(split / f"{part}.parquet") for part in ("train", "test"))
        if options.no_time:
            train = train.drop("timestamp", strict=False)
        for validation in options.validation or [None]:
            started = time.perf_counter()
            like = None if validation else test.drop("rating")
            model = Blend(None, "recipe", validation, metric=options.metric, recipe=options.recipe, like=like)
            model.set_params(cache=False).fit(
                train, to_score=test.drop("rating") if options.to_score else None
            )
            seconds = time.perf_counter() - started
            scores = model.predict_table(test, explain=True)
            errors = {name: rmse(scores[f"prediction_{name}"], test) for name in model.models_}
            best = min(errors, key=errors.get)
            print_row(
                *(split.name, model.fitted.recipe["validation"], f"{seconds:.0f}"),
                *(
                    f"{rmse(scores['prediction'], test):.4f}",
                    f"{(scores['prediction'] - test['rating']).abs().mean():.4f}",
                    best,
                    f"{errors[best]:.4f}",
                ),
                f"{rmse(model.predict(test.drop('timestamp', strict=False)), test):.4f}",
                *(model.fitted.validation.chosen, ", ".join(model.models_)),
            )
            losses[f"{split.name}, {model.fitted.recipe['validation']}"] = losses_if_dropped(model.oof_)
            if options.save:
                model.save(
                    options.save / f"{split.name}-{options.recipe}-{model.fitted.recipe['validation']}"
                )
    print_header("Validation RMSE lost without", *losses)
    for name in dict.fromkeys(name for column in losses.values() for name in column):
        print_row(name, *(f"{column[name]:.4f}" if name in column else "" for column in losses.values()))


if __name__ == "__main__":
    main()

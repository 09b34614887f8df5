"""Commands that blend the predictions of other tools."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

import blend
from blend.cli import options
from blend.cli.app import Summary, command
from blend.cli.show import print_table, say

if TYPE_CHECKING:
    from blend.outside import Stack


@command
def folds(
    columns: "blend.Columns",
    ratings: options.RatingsPath,
    output: options.Output,
    validation: options.Validation = None,
    recipe: options.RecipeName = None,
    seed: options.Seed = 0,
) -> Summary:
    """Write each rating with its fold, for other tools to make out-of-fold predictions."""
    table = blend.export_folds(
        ratings, output, validation=validation, random_state=seed, recipe=recipe, columns=columns
    )
    held, partition = table["fold"].filter(table["fold"] >= 0), "train_0" not in table.columns
    rule = "the other folds" if partition else "the rows where train_k is 1"
    say(f"Wrote {len(table):,} ratings to {output}, {len(held):,} of them in {held.n_unique()} fold(s).")
    say(f"Predict the rows of fold k with a model trained on {rule}.")
    return {"rows": len(table), "held_out": len(held), "folds": held.n_unique(), "partition": partition}


@command
def stack(
    truth: Annotated[Path | None, Option(help="A table of the key and the target.")] = None,
    on: Annotated[
        list[str] | None, Option(metavar="KEY", help="A key column, or user,item. Repeatable.")
    ] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The truth's column to predict.")] = None,
    oof: Annotated[
        list[Path] | None, Option(help="Out-of-fold predictions: a file or folder. Repeatable.")
    ] = None,
    test: Annotated[list[Path] | None, Option(help="Test predictions: a file or folder. Repeatable.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Where to write the blended test.")] = None,
    metric: options.Metric = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="The truth's column of row weights.")] = None,
    group: Annotated[str | None, Option(metavar="COLUMN", help="Rows that are left out together.")] = None,
    by_row: Annotated[
        bool, Option("--by-row", help="Pair files with no key, and .npy, by position.")
    ] = False,
    picks: Annotated[list[str] | None, Option("--columns", metavar="A,B", help="Stack only these.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of text files, such as gbk.")] = None,
    oof_output: Annotated[Path | None, Option(help="Where to write the blend's out-of-fold rows.")] = None,
    stacker: Annotated[str | None, Option(help="linear, gbdt, neural, ... [default: try them all]")] = None,
    clip: Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="Bound the result.")] = None,
    save: Annotated[Path | None, Option(metavar="FOLDER", help="Save the stack as an artifact.")] = None,
    saved: Annotated[Path | None, Option("--load", metavar="FOLDER", help="Use a saved stack.")] = None,
    allow_suspect: options.AllowSuspect = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> Summary:
    """Audit and blend prediction files made by any tool."""
    from base_models.core.threads import thread_budget
    from blend import outside
    from blend.outside.files import files_of
    from blend.storage.artifact import check_artifact_target
    from blend.tables.writing import check_table_output, write_table

    if bool(test) != bool(output):
        raise BadParameter("--test and --output go together.")
    inputs = [truth, saved, *files_of(oof or [], "oof"), *files_of(test or [], "test")]
    if save:
        check_artifact_target(save, inputs)
    if output:
        check_table_output(output, [*inputs, oof_output])
    if (
        saved
        and test
        and not (truth or oof or stacker or clip or save or metric or weight or group or picks or oof_output)
    ):
        with thread_budget(jobs):
            result = outside.Stack.load(saved).applied(test, allow_suspect=allow_suspect)
    elif truth and oof and not saved:
        result = outside.stack(
            truth,
            on=on or (),
            target=target,
            oof=oof,
            test=test or (),
            metric=metric,
            weight=weight,
            group=group,
            by_row=by_row,
            columns=picks or (),
            encoding=encoding,
            oof_output=oof_output,
            stacker=stacker,
            clip=clip,
            allow_suspect=allow_suspect,
            random_state=seed,
            n_jobs=jobs,
        )
    else:
        raise BadParameter("Give --truth, --on, --target and --oof; or only --load, --test and --output.")
    for note in result.notes:
        say(f"Note: {note}")
    if not saved:
        _show(result)
    if save:
        result.save(save, inputs=inputs)
        say(f"Saved to {save}.")
    n_rows = 0
    if output and result.predictions is not None:
        n_rows = write_table(output, result.predictions, inputs=inputs, say=say)
        say(f"Wrote {n_rows:,} rows to {output}.")
    return result.describe() | {"rows": n_rows}


def _show(result: "Stack") -> None:
    """Errors are given to six digits, since the target may have any magnitude."""
    rows = result.leaderboard.drop("coverage", "seconds").to_dicts()
    for row in rows:
        row["weight"] = result.weights[row["name"]] if row["role"] == "model" else None
        row |= {error: f"{row[error]:#.6g}" for error in ("logloss", "auc", "rmse", "mae") if error in row}
    print_table(rows)
    say(f"The weights are those of the linear blend, whose intercept is {result.intercept:.6g}.")
    say(f"Stackers were fitted to, and are judged by, {result.objective.kind}.")
    if any(map(math.isfinite, result.bounds)):
        say("Predictions are clipped from {:g} to {:g}.".format(*result.bounds))

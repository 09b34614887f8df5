"""Commands that use a saved artifact."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import blend
from blend.cli import options
from blend.cli.options import app, table_command
from blend.cli.show import print_json, say


@table_command
def score(
    columns: "blend.Columns",
    artifact: options.ArtifactPath,
    pairs: Annotated[Path, Argument(metavar="PAIRS", help="A table of users and items, with any dates.")],
    output: options.Output,
    explain: Annotated[
        bool, Option("--explain", help="Add each model's prediction and the supports.")
    ] = False,
    interval: Annotated[float | None, Option(help="Add bounds that hold this share, such as 0.9.")] = None,
    max_unknown: Annotated[
        float | None, Option(min=0, max=1, help="Fail if a larger share of rows has an unknown id.")
    ] = None,
    outside: options.OutsideFiles = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    trust: options.Trust = False,
    as_json: options.Json = False,
) -> None:
    """Write every row of PAIRS with its prediction and status."""
    model = blend.load(artifact, n_jobs=jobs, scheduler=scheduler, trust=trust, verbose=True)
    extras: dict[str, Any] = {"explain": explain, "interval": interval, "max_unknown": max_unknown}
    summary = model.predict_file(pairs, output, columns=columns, outside=outside or (), **extras)
    say(f"Wrote {summary['rows']:,} rows to {output}; {summary['unknown_share']:.1%} have an unknown id.")
    if as_json:
        print_json(summary)


@app.command()
def recommend(
    artifact: options.ArtifactPath,
    output: options.Output,
    n: Annotated[int, Option("-n", min=1, help="Items per user.")] = 10,
    users: Annotated[
        Path | None, Option(metavar="FILE", help="The users to list for. [default: all]")
    ] = None,
    allow: Annotated[Path | None, Option(metavar="FILE", help="List only these items.")] = None,
    deny: Annotated[Path | None, Option(metavar="FILE", help="Never list these items.")] = None,
    min_support: Annotated[
        int | None, Option(min=0, help="The fewest ratings of a listed item. [default: up to 5, by the data]")
    ] = None,
    rank: options.Rank = "rating",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    trust: options.Trust = False,
    as_json: options.Json = False,
) -> None:
    """Write each user's best unrated items, as user, item, rank and prediction."""
    model = blend.load(artifact, n_jobs=jobs, scheduler=scheduler, trust=trust, verbose=True)
    n_rows = model.recommend_file(
        output, users, n, allow=allow, deny=deny, min_support=min_support, rank=rank
    )
    say(f"Wrote {n_rows:,} rows to {output}.")
    if as_json:
        print_json({"rows": n_rows})


@app.command()
def report(
    artifact: options.ArtifactPath,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE.html", help="The page to write.")],
    trust: options.Trust = False,
) -> None:
    """Write one self-contained HTML page on whether blending paid."""
    blend.load(artifact, trust=trust).report(output)
    say(f"Wrote the report to {output}.")

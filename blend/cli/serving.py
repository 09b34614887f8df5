"""Commands that use a saved artifact."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import blend
from blend.cli.app import (
    ArtifactPath,
    DateOrder,
    Item,
    Jobs,
    Json,
    Output,
    OutsideFiles,
    Scheduler,
    Time,
    Trust,
    User,
    app,
)
from blend.cli.show import print_json, say


@app.command()
def score(
    artifact: ArtifactPath,
    pairs: Annotated[Path, Argument(metavar="PAIRS", help="A table of users and items, with any dates.")],
    output: Output,
    explain: Annotated[
        bool, Option("--explain", help="Add each model's prediction and the supports.")
    ] = False,
    interval: Annotated[float | None, Option(help="Add bounds that hold this share, such as 0.9.")] = None,
    max_unknown: Annotated[
        float | None, Option(min=0, max=1, help="Fail if a larger share of rows has an unknown id.")
    ] = None,
    outside: OutsideFiles = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    trust: Trust = False,
    user: User = None,
    item: Item = None,
    time: Time = None,
    date_order: DateOrder = None,
    as_json: Json = False,
) -> None:
    """Write every row of PAIRS with its prediction and status."""
    model = blend.load(artifact, n_jobs=jobs, scheduler=scheduler, trust=trust, verbose=True)
    summary = model.predict_file(
        pairs,
        output,
        explain=explain,
        interval=interval,
        max_unknown=max_unknown,
        columns=blend.Columns(user, item, None, time, date_order),
        outside=outside or (),
    )
    say(f"Wrote {summary['rows']:,} rows to {output}; {summary['unknown_share']:.1%} have an unknown id.")
    if as_json:
        print_json(summary)

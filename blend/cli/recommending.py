"""The command that makes top-N lists."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import blend
from blend.cli.app import ArtifactPath, Jobs, Json, Output, Scheduler, Trust, app
from blend.cli.show import print_json, say

Rank = Annotated[
    Literal["rating", "likely"],
    Option(help="Order by predicted rating, or also by the chance that the user picks the item."),
]


@app.command()
def recommend(
    artifact: ArtifactPath,
    output: Output,
    n: Annotated[int, Option("-n", min=1, help="Items per user.")] = 10,
    users: Annotated[
        Path | None, Option(metavar="FILE", help="The users to list for. [default: all]")
    ] = None,
    allow: Annotated[Path | None, Option(metavar="FILE", help="List only these items.")] = None,
    deny: Annotated[Path | None, Option(metavar="FILE", help="Never list these items.")] = None,
    min_support: Annotated[
        int | None, Option(min=0, help="The fewest ratings of a listed item. [default: up to 5, by the data]")
    ] = None,
    rank: Rank = "rating",
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Write each user's best unrated items, as user, item, rank and prediction."""
    from blend.recommending import recommend_batches
    from blend.tables import write_table

    model = blend.load(artifact, n_jobs=jobs, scheduler=scheduler, trust=trust, verbose=True)
    lists = recommend_batches(model, users, n, allow=allow, deny=deny, min_support=min_support, rank=rank)
    n_rows = write_table(output, lists, inputs=filter(None, [artifact, users, allow, deny]))
    say(f"Wrote {n_rows:,} rows to {output}.")
    if as_json:
        print_json({"rows": n_rows})

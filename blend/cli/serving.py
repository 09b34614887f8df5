"""Commands that use a saved artifact."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import blend
from blend.cli import options
from blend.cli.app import Load, Summary, command
from blend.cli.compile_ahead import compiling_ahead, rehearse_scoring
from blend.cli.show import say


@command
def score(
    load: Load,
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
) -> Summary:
    """Write every row of PAIRS with its prediction and status."""
    extras: dict[str, Any] = {"explain": explain, "interval": interval, "max_unknown": max_unknown}
    model = load(artifact)
    with compiling_ahead(partial(rehearse_scoring, artifact), model.n_jobs):
        summary = model.predict_file(pairs, output, columns=columns, outside=outside or (), **extras)
    say(f"Wrote {summary['rows']:,} rows to {output}; {summary['unknown_share']:.1%} have an unknown id.")
    return summary


@command
def recommend(
    load: Load,
    columns: "blend.Columns",
    artifact: options.ArtifactPath,
    output: options.Output,
    n: Annotated[int, Option("-n", min=1, help="Items per user.")] = 10,
    users: Annotated[
        Path | None, Option(metavar="FILE", help="The users to list for. [default: all]")
    ] = None,
    history: Annotated[
        Path | None, Option(metavar="EVENTS", help="List for these users, as if their events were known.")
    ] = None,
    allow: Annotated[Path | None, Option(metavar="FILE", help="List only these items, or per user.")] = None,
    deny: Annotated[Path | None, Option(metavar="FILE", help="Never list these items, or per user.")] = None,
    min_support: Annotated[
        int | None, Option(min=0, help="The fewest events of a listed item. [default: by the data]")
    ] = None,
    rank: options.Rank = "likely",
    keep_seen: Annotated[bool, Option("--keep-seen", help="Also list items that the user has seen.")] = False,
    diversity: options.Diversity = 0.0,
    why: Annotated[bool, Option("--why", help="Name the seen items that did most for each.")] = False,
) -> Summary:
    """Write each user's best unseen items, as user, item, rank, any prediction, and score."""
    limits = {"allow": allow, "deny": deny, "min_support": min_support, "keep_seen": keep_seen}
    order = {"rank": rank, "diversity": diversity, "why": why}
    n_rows = load(artifact).recommend_file(
        output, users, n, history=history, columns=columns, **limits, **order
    )
    return _wrote(n_rows, output)


@command
def similar(
    load: Load,
    artifact: options.ArtifactPath,
    output: options.Output,
    n: Annotated[int, Option("-n", min=1, help="Similar items for each.")] = 10,
    items: Annotated[Path | None, Option(metavar="FILE", help="The items to compare. [default: all]")] = None,
) -> Summary:
    """Write the items most like each item, as item, similar, rank and score."""
    return _wrote(load(artifact).similar_file(output, items, n), output)


@command
def oof(artifact: options.ArtifactPath, output: options.Output, trust: options.Trust = False) -> Summary:
    """Write the held-out ratings, with their ids and each model's out-of-fold prediction."""
    from blend.tables import write_table

    table = blend.load(artifact, trust=trust).oof_table()
    return _wrote(write_table(output, table, inputs=[artifact], say=say), output)


@command
def compile(artifact: options.ArtifactPath, trust: options.Trust = False) -> Summary:
    """Compile and cache the kernels that serving an artifact needs, as when building an image."""
    blend.load(artifact, trust=trust, verbose=True).compile()
    say(f"Compiled what {artifact} needs.")
    return {"artifact": str(artifact)}


@command
def report(
    artifact: options.ArtifactPath,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE.html", help="The page to write.")],
    trust: options.Trust = False,
) -> Summary:
    """Write one self-contained HTML page on whether a blend, or a saved stack, paid."""
    from blend.outside import Stack
    from blend.storage.manifest import read_manifest

    if read_manifest(artifact).get("type") == "stack":
        Stack.load(artifact).report(output, inputs=[artifact])
    else:
        blend.load(artifact, trust=trust).report(output)
    say(f"Wrote the report to {output}.")
    return {"report": str(output)}


def _wrote(n_rows: int, output: Path) -> Summary:
    say(f"Wrote {n_rows:,} rows to {output}.")
    return {"rows": n_rows}

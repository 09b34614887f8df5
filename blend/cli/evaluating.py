"""Commands that measure artifacts."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import blend
from blend.cli import options
from blend.cli.app import Load, Summary, command
from blend.cli.show import print_table, say


@command
def evaluate(
    load: Load,
    columns: "blend.Columns",
    artifact: options.ArtifactPath,
    ratings: options.RatingsPath,
    top: Annotated[int | None, Option(min=1, metavar="N", help="Also judge each user's top N items.")] = None,
    relevant: Annotated[
        float | None, Option(help="The lowest rating that is a hit. [default: the scale's top quarter]")
    ] = None,
    rank: options.Rank = "likely",
    diversity: options.Diversity = 0.0,
    outside: options.OutsideFiles = None,
) -> Summary:
    """Measure a blend and each of its models on ratings that it was not trained on."""
    lists_by: dict[str, Any] = {"top": top, "relevant": relevant, "rank": rank, "diversity": diversity}
    found = load(artifact).evaluate(ratings, columns=columns, outside=outside or (), **lists_by)
    if found.models:
        _say_what_counted(found)
        own = {figure: found[figure] for figure in next(iter(found.models.values()))}
        rows = [("blend", own), *found.models.items()]
        print_table([{"name": name, **figures} for name, figures in rows])
    if lists := found.top:
        hit = "an event" if lists.relevant is None else f"a rating of {lists.relevant:g} or more"
        print(f"\nTop {lists.n} for the {lists.users:,} users with {hit}:")
        print_table(
            [
                {"name": name, **lists[name]}
                for name in ("blend", "undiversified", "popularity")
                if lists[name]
            ]
        )
    return found


@command
def compare(
    load: Load,
    columns: "blend.Columns",
    old: Annotated[Path, Argument(metavar="OLD", help="The artifact in use.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The artifact that would replace it.")],
    on: Annotated[Path, Option(metavar="RATINGS", help="Ratings that neither was trained on.")],
    tolerance: Annotated[
        float | None,
        Option(min=0, help="The rise in NEW's metric that still passes. [default: 0.1% of OLD's]"),
    ] = None,
) -> Summary:
    """Compare two blends on the same ratings, and exit with 1 if NEW is worse."""
    found = blend.compare(load(old), load(new), on, tolerance=tolerance, columns=columns)
    if found.slices:
        _say_what_counted(found)
        whole = {figure: found[figure] for figure in next(iter(found.slices.values()))}
        print_table([{"slice": name, **figures} for name, figures in [("all", whole), *found.slices.items()]])
    say(found.describe())
    return found


def _say_what_counted(found: dict[str, Any]) -> None:
    say(f"Measured on {found['rows']:,} ratings.")
    if found["trained_on"]:
        say(f"Left out {found['trained_on']:,} more that were trained on, and so are no test.")
    if found["empty"]:
        say(f"Skipped {found['empty']:,} rows with an empty rating.")

"""The application, and the options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    pass

app = typer.Typer(
    name="blend",
    help="Predict ratings with a stacked blend of collaborative filtering models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RatingsPath = Annotated[Path, Argument(metavar="RATINGS", help="A file or folder of ratings.")]
ArtifactPath = Annotated[Path, Argument(metavar="ARTIFACT", help="The folder of a trained blend.")]
Output = Annotated[Path, Option("--output", "-o", help="Where to write. The extension sets the format.")]
Json = Annotated[bool, Option("--json", help="Put a summary on stdout as JSON.")]
Jobs = Annotated[int | None, Option("--jobs", help="Threads to use. [default: one per core]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler.")]
Seed = Annotated[int, Option(min=0, help="The seed of every random choice.")]
Validation = Annotated[
    Literal["random", "latest", "future"] | None,
    Option(help="Which ratings to hold out. [default: latest with timestamps, else random]"),
]
RecipeName = Annotated[str | None, Option("--recipe", help="fast, default, best or a TOML file.")]
Trust = Annotated[bool, Option("--trust", help="Load pickled outside models, which can run any code.")]
OutsideFiles = Annotated[
    list[Path] | None, Option("--outside", help="Another tool's predictions by user and item. Repeatable.")
]

User = Annotated[str | None, Option("--user", help="The user column: a name, or a position from 1.")]
Item = Annotated[str | None, Option("--item", help="The item column.")]
Rating = Annotated[str | None, Option("--rating", help="The rating column.")]
Time = Annotated[str | None, Option("--time", help="The time column, or 'none' to ignore dates.")]
DateOrder = Annotated[Literal["day-first", "month-first"] | None, Option(help="How to read 01/02/2020.")]

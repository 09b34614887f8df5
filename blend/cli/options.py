"""The application, and the options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import blend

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
AllowSuspect = Annotated[bool, Option("--allow-suspect", help="Go on in spite of the audit of predictions.")]
Rank = Annotated[
    Literal["rating", "likely"],
    Option(help="Order by predicted rating, or also by the chance that the user picks the item."),
]

_COLUMN_OPTIONS = {
    "user": Annotated[str | None, Option("--user", help="The user column: a name, or a position from 1.")],
    "item": Annotated[str | None, Option("--item", help="The item column.")],
    "rating": Annotated[str | None, Option("--rating", help="The rating column.")],
    "time": Annotated[str | None, Option("--time", help="The time column, or 'none' to ignore dates.")],
    "date_order": Annotated[
        Literal["day-first", "month-first"] | None, Option(help="How to read 01/02/2020.")
    ],
}


def table_command(command: Callable[..., None]) -> Callable[..., None]:
    """Register a command whose parameter `columns` stands for the options that say how a table is read."""

    @wraps(command)
    def run(**options: Any) -> None:
        columns = blend.Columns(**{name: options.pop(name) for name in _COLUMN_OPTIONS})
        command(columns=columns, **options)

    own = {name: each for name, each in signature(command).parameters.items() if name != "columns"}
    for name, annotation in _COLUMN_OPTIONS.items():
        own[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    vars(run)["__signature__"] = Signature(list(own.values()))
    run.__annotations__ = {name: each.annotation for name, each in own.items()}
    return app.command()(run)

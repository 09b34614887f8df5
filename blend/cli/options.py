"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

RatingsPath = Annotated[Path, Argument(metavar="RATINGS", help="A file or folder of ratings or events.")]
ArtifactPath = Annotated[Path, Argument(metavar="ARTIFACT", help="The folder of a trained blend.")]
Output = Annotated[Path, Option("--output", "-o", help="Where to write. The extension sets the format.")]
Jobs = Annotated[int | None, Option("--jobs", help="Threads to use. [default: one per core]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler.")]
Seed = Annotated[int, Option(min=0, help="The seed of every random choice.")]
Validation = Annotated[
    Literal["random", "latest", "future", "next"] | None,
    Option(help="Which rows to hold out. [default: latest with timestamps, else random]"),
]
Task = Annotated[
    Literal["ratings", "lists", "both"] | None,
    Option(help="What to train for. [default: ratings, or lists if the table has none]"),
]
Metric = Annotated[
    Literal["rmse", "mae", "logloss", "auc"] | None,
    Option(help="What the stacker is fitted to and judged by. [default: logloss for 0 and 1, else rmse]"),
]
RecipeName = Annotated[str | None, Option("--recipe", help="fast, default, best or a TOML file.")]
Trust = Annotated[bool, Option("--trust", help="Load pickled outside models, which can run any code.")]
OutsideFiles = Annotated[
    list[Path] | None, Option("--outside", help="Another tool's predictions by user and item. Repeatable.")
]
AllowSuspect = Annotated[bool, Option("--allow-suspect", help="Go on in spite of the audit of predictions.")]
Rank = Annotated[
    Literal["rating", "likely"],
    Option(help="What the user would choose and like, or the predicted rating alone."),
]
ArtifactOutput = Annotated[Path, Option("--output", "-o", help="The artifact folder to write.")]
UserFeatures = Annotated[Path | None, Option(help="A table of user attributes, id first.")]
ItemFeatures = Annotated[Path | None, Option(help="A table of item attributes, id first.")]
Diversity = Annotated[float, Option(min=0, max=1, help="Trade accuracy for less alike items, as with 0.3.")]

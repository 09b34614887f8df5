"""The application, and what its commands have in common."""

import json
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from functools import partial, wraps
from importlib.metadata import version
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Literal

from typer import Exit, Option, Typer

import blend
from blend.cli import options
from blend.cli.lean_imports import import_numba_alone
from blend.progress import Progress

app = Typer(
    name="blend",
    help="Predict ratings and make top-N lists with a stacked blend of collaborative filtering models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rating-blend {version('rating-blend')}")
        raise Exit


@app.callback()
def _before_commands(
    _: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


Summary = Mapping[str, Any]
Load = Callable[..., "blend.Blend"]


def _columns(
    user: Annotated[str | None, Option("--user", help="The user column: a name, or a place from 1.")] = None,
    item: Annotated[str | None, Option("--item", help="The item column.")] = None,
    rating: Annotated[str | None, Option("--rating", help="The rating column, or 'none'.")] = None,
    time: Annotated[str | None, Option("--time", help="The time column, or 'none' to ignore dates.")] = None,
    date_order: Annotated[Literal["day-first", "month-first"] | None, Option(help="For 01/02/2020.")] = None,
    unrated: Annotated[str | None, Option(metavar="VALUE|none", help='What means "not rated".')] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of text files, such as gbk.")] = None,
) -> "blend.Columns":
    return blend.Columns(user, item, rating, time, date_order, unrated, encoding)


def _load(
    jobs: options.Jobs = None, scheduler: options.Scheduler = None, trust: options.Trust = False
) -> Load:
    return partial(blend.load, n_jobs=jobs, scheduler=scheduler, trust=trust, verbose=True)


def _untrained(
    recipe: options.RecipeName = None,
    validation: options.Validation = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> "blend.Blend":
    where: dict[str, Any] = {"n_jobs": jobs, "scheduler": scheduler, "verbose": True}
    return blend.Blend(validation=validation, recipe=recipe, random_state=seed, **where)


_GROUPS: dict[str, Callable[..., object]] = {"columns": _columns, "load": _load, "untrained": _untrained}
_JSON = Annotated[bool, Option("--json", help="Put a summary on stdout as JSON, and all else on stderr.")]


def command(function: Callable[..., Summary]) -> Callable[..., None]:
    """Register a command, with `--json` for the summary that it returns. It fails if that has not `passed`.

    A parameter named in `_GROUPS` stands for that function's options, and receives its result.
    """
    own = dict(signature(function).parameters)
    groups = {name: signature(_GROUPS[name]).parameters for name in _GROUPS if own.pop(name, None)}

    @wraps(function)
    def run(as_json: bool, **given: Any) -> None:
        import_numba_alone()
        for name, members in groups.items():
            given[name] = _GROUPS[name](**{member: given.pop(member) for member in members})
        with redirect_stdout(sys.stderr if as_json else sys.stdout), Progress(True).stage():
            summary = function(**given)
        if as_json:
            print(json.dumps(summary, indent=2))
        if not summary.get("passed", True):
            raise Exit(1)

    parameters = [*own.values(), *(member for members in groups.values() for member in members.values())]
    parameters.append(Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=_JSON))
    vars(run)["__signature__"] = Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return app.command()(run)

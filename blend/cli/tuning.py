"""The command that searches for settings."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import BadParameter, Option

import blend
from blend.cli import options
from blend.cli.app import Summary, command
from blend.cli.show import print_table, say


@command
def tune(
    untrained: "blend.Blend",
    columns: "blend.Columns",
    ratings: options.RatingsPath,
    output: Annotated[Path, Option("--output", "-o", help="The TOML recipe to write.")],
    values: Annotated[
        list[str] | None, Option("--try", metavar="MODEL.SETTING=A,B", help="Values to try. Repeatable.")
    ] = None,
    search: Literal["grid", "optuna"] = "grid",
    trials: Annotated[int, Option(min=1, help="Optuna's trials for each model.")] = 12,
) -> Summary:
    """Search for better settings on validation rows, and write them as a recipe."""
    from blend.storage.atomic import check_output

    check_output(output, [ratings, untrained.recipe])
    tuned = blend.tune(
        ratings, untrained, space=_space(values or []), search=search, n_trials=trials, columns=columns
    )
    tuned.recipe.write(output)
    print_table(tuned.trials.to_dicts())
    say(f"Wrote {output}. Train with --recipe {output}.")
    return {"recipe": tuned.recipe.to_dict(), "trials": json.loads(tuned.trials.write_json())}


def _space(options: list[str]) -> dict[str, dict[str, list[Any]]]:
    space: dict[str, dict[str, list[Any]]] = {}
    for option in options:
        key, _, listed = option.partition("=")
        model, _, setting = key.rpartition(".")
        if not (model and listed):
            raise BadParameter(f"{option!r} is not like BiasedMF.n_factors=32,64", param_hint="--try")
        space.setdefault(model, {})[setting] = [_value(text.strip()) for text in listed.split(",")]
    return space


def _value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text

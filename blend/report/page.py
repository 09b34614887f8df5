"""Filling the templates. They escape everything, so ids, titles and names stay text."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from base_models.core import BlendError
from blend.ensemble.artifact import Artifact
from blend.report import contributions
from blend.report.gain import Gain, list_gain
from blend.report.learned import learning_curves, taste_map
from blend.stackers.objective import Objective
from blend.storage.atomic import PathLike, replacing

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def _templates() -> "Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("blend.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = format
    return templates


def write_report(artifact: Artifact, path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Write the page, whole or not at all, and never over one of `inputs`."""
    _write(path, inputs, lambda: _page_html(artifact))


def write_stack_report(
    stack: dict[str, Any], objective: Objective, gain: Gain | None, path: PathLike, inputs: Iterable[object]
) -> None:
    """The same for the description of a `Stack`."""
    from blend.report import charts

    content = {"stack": stack, "leaderboard": stack["leaderboard"], "gain": gain, "objective": objective}
    _write(
        path,
        inputs,
        lambda: _templates().get_template("stack.html").render(content, charts=charts, unit="rows"),
    )


def _write(path: PathLike, inputs: Iterable[object], html: Callable[[], str]) -> None:
    if Path(path).suffix.lower() != ".html":
        raise BlendError(f"The report is a web page, but the output is {path}. End its name in .html.")
    with replacing(path, inputs) as temporary:
        temporary.write_text(html(), encoding="utf-8")


def summary_html(artifact: Artifact) -> str:
    """The verdict and the leaderboard, as a fragment whose styles reach nothing around it."""
    return _templates().get_template("summary.html").render(_summary(artifact))


def _page_html(artifact: Artifact) -> str:
    from blend.report import charts

    content = _summary(artifact) | {
        "charts": charts,
        "curves": artifact.ratings and learning_curves(artifact.ratings),
        "taste": artifact.ratings and taste_map(artifact),
    }
    if artifact.oof is not None:
        content |= {
            "losses": contributions.losses_if_dropped(artifact.oof),
            "correlations": contributions.error_correlations(artifact.oof),
            "weights": contributions.weights_by_support(artifact.oof.only(artifact.ensemble.model_names)),
        }
    return _templates().get_template("page.html").render(content)


def _summary(artifact: Artifact) -> dict[str, Any]:
    oof, found = artifact.oof, artifact.validation
    return {
        "stack": None,
        "unit": "ratings",
        "objective": artifact.ratings and artifact.ratings.objective,
        "data": artifact.data,
        "validation": artifact.recipe.get("validation"),
        "model_names": artifact.ratings.model_names if artifact.ratings else [],
        "lists": artifact.list_validation and list_gain(artifact.list_validation),
        "leaderboard": artifact.leaderboard.to_dicts(),
        "oof": artifact.oof,
        "gain": oof and found and Gain.of(oof, found, artifact.leaderboard, artifact.ensemble.scale.clip),
    }

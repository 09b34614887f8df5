"""Filling the templates. They escape everything, so ids, titles and names stay text."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from base_models.core import BlendError
from blend.ensemble.artifact import Artifact
from blend.report import contributions
from blend.report.gain import Gain, list_gain
from blend.report.learned import learning_curves, taste_map
from blend.stackers.objective import Objective
from blend.storage.atomic import PathLike, replacing

_TEMPLATES = Environment(
    loader=PackageLoader("blend.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["number"] = format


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
        lambda: _TEMPLATES.get_template("stack.html").render(content, charts=charts, unit="rows"),
    )


def _write(path: PathLike, inputs: Iterable[object], html: Callable[[], str]) -> None:
    if Path(path).suffix.lower() != ".html":
        raise BlendError(f"The report is a web page, but the output is {path}. End its name in .html.")
    with replacing(path, inputs) as temporary:
        temporary.write_text(html(), encoding="utf-8")


def summary_html(artifact: Artifact) -> str:
    """The verdict and the leaderboard, as a fragment whose styles reach nothing around it."""
    return _TEMPLATES.get_template("summary.html").render(_summary(artifact))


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
    return _TEMPLATES.get_template("page.html").render(content)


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

"""Filling the templates. They escape everything, so ids, titles and names stay text."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from base_models.core.errors import BlendError
from blend.fitted import Fitted
from blend.report import contributions
from blend.report.contest import Contest
from blend.report.learned import learning_curves, taste_map
from blend.storage.atomic import PathLike, replacing

_TEMPLATES = Environment(
    loader=PackageLoader("blend.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["number"] = format


def write_report(fitted: Fitted, path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Write the page, whole or not at all, and never over one of `inputs`."""
    if Path(path).suffix.lower() != ".html":
        raise BlendError(f"The report is a web page, but the output is {path}. End its name in .html.")
    with replacing(path, inputs) as temporary:
        temporary.write_text(_page_html(fitted), encoding="utf-8")


def summary_html(fitted: Fitted) -> str:
    """The verdict and the leaderboard, as a fragment whose styles reach nothing around it."""
    return _TEMPLATES.get_template("summary.html").render(_summary(fitted))


def _page_html(fitted: Fitted) -> str:
    from blend.report import charts

    content = _summary(fitted) | {
        "charts": charts,
        "curves": learning_curves(fitted.ensemble),
        "taste": taste_map(fitted),
    }
    if fitted.oof is not None:
        content |= {
            "losses": contributions.losses_if_dropped(fitted.oof),
            "correlations": contributions.error_correlations(fitted.oof),
            "weights": contributions.weights_by_support(fitted.oof.only(fitted.ensemble.model_names)),
        }
    return _TEMPLATES.get_template("page.html").render(content)


def _summary(fitted: Fitted) -> dict[str, Any]:
    return {
        "data": fitted.data,
        "validation": fitted.recipe.get("validation"),
        "model_names": fitted.ensemble.model_names,
        "leaderboard": fitted.leaderboard.to_dicts(),
        "oof": fitted.oof,
        "contest": Contest.of(fitted),
    }

"""Charts as inline SVG, small enough for a phone.

No name or title is drawn here. Legends are HTML, where the browser has a font for every script and `$`
means nothing. Figures are styled one by one, so matplotlib's own settings are never changed.
"""

from collections.abc import Mapping, Sequence
from io import StringIO

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from base_models.core import Doubles
from blend.report.gain import Errors, Gain
from blend.report.learned import TasteMap

BLEND, SINGLE = "#1f63c6", "#d9822b"
PALETTE = (BLEND, SINGLE, "#1a936f", "#b5449b", "#56b4e9", "#3d4654")
_INK, _GRID = "#4a5463", "#e3e7ed"
_FONT_SIZE = 9


def errors_by_count(results: Mapping[str, Errors], x_label: str, y_label: str) -> Markup:
    axes = _errors(results, x_label, y_label)
    labels = [label.replace("\N{EN DASH}", "\N{EN DASH}\n") if len(label) > 7 else label for label in results]
    axes.set_xticks(range(len(results)), labels)
    return _svg(axes)


def errors_by_date(results: Mapping[str, Errors], y_label: str) -> Markup:
    axes = _errors(results, "First day of the period", y_label)
    step = len(results) // 4 + 1
    axes.set_xticks(range(0, len(results), step), list(results)[::step])
    return _svg(axes)


def calibration(gain: Gain, y_label: str = "Mean rating") -> Markup:
    axes = _axes("Mean prediction", y_label)
    for predictions, colour in (gain.single, SINGLE), (gain.blend, BLEND):
        predicted, rated = gain.calibration(predictions)
        _line(axes, predicted, rated, colour)
    centre = float(gain.blend.mean())
    axes.axline((centre, centre), slope=1, color=_INK, linewidth=0.7, linestyle="--", zorder=1)
    return _svg(axes)


def learning_curves(curves: Sequence[tuple[str, Doubles]]) -> Markup:
    """At most as many as `PALETTE` has colours."""
    axes = _axes("Epoch", "RMSE on training rows", height=3)
    for (_, curve), colour in zip(curves, PALETTE, strict=False):
        _line(axes, np.arange(1, len(curve) + 1), curve, colour, markevery=[-1])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return _svg(axes)


def taste_map(taste: TasteMap) -> Markup:
    axes = _axes("First direction", "Second direction", height=3)
    axes.set(xticks=[], yticks=[], xmargin=0.08, ymargin=0.08)
    axes.axhline(0, color=_GRID, linewidth=0.8, zorder=0)
    axes.axvline(0, color=_GRID, linewidth=0.8, zorder=0)
    axes.scatter(taste.points[:, 0], taste.points[:, 1], s=10, color=BLEND, alpha=0.3, linewidths=0)
    for number, (x, y) in enumerate(taste.points[list(taste.landmarks)], start=1):
        axes.scatter(x, y, s=190, color=BLEND, edgecolors="white", linewidths=0.8)
        axes.text(x, y, str(number), color="white", size=8, weight="bold", ha="center", va="center_baseline")
    return _svg(axes)


def _errors(results: Mapping[str, Errors], x_label: str, y_label: str) -> Axes:
    axes, places = _axes(x_label, y_label), np.arange(len(results), dtype=np.float64)
    _line(axes, places, np.array([result.single for result in results.values()]), SINGLE)
    _line(axes, places, np.array([result.blend for result in results.values()]), BLEND)
    axes.set_xlim(-0.5, len(results) - 0.5)
    return axes


def _axes(x_label: str, y_label: str, height: float = 2.7) -> Axes:
    axes = Figure(figsize=(4, height), layout="constrained").add_subplot()
    axes.set_xlabel(x_label, color=_INK, size=_FONT_SIZE)
    axes.set_ylabel(y_label, color=_INK, size=_FONT_SIZE)
    axes.tick_params(length=0, pad=5, labelcolor=_INK, labelsize=_FONT_SIZE)
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    axes.ticklabel_format(useOffset=False)
    axes.grid(axis="y", color=_GRID, linewidth=0.8)
    axes.set(axisbelow=True, frame_on=False)
    return axes


def _line(axes: Axes, x: ArrayLike, y: ArrayLike, colour: str, markevery: list[int] | None = None) -> None:
    axes.plot(x, y, "o-", color=colour, linewidth=1.5, markersize=3.5, markevery=markevery)


def _svg(axes: Axes) -> Markup:
    figure, text = axes.get_figure(root=True), StringIO()
    assert figure is not None
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", transparent=True, metadata=no_metadata)
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])

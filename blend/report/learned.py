"""What the fitted models learned: their progress by epoch, and their map of the items."""

from typing import NamedTuple

import numpy as np

from base_models.core import Doubles, Longs, Model
from blend.ensemble import Ensemble
from blend.ensemble.artifact import Artifact

_N_ITEMS = 300
_N_USERS = 20_000
_N_LANDMARKS = 12
_MARKER_SIZE = 0.09  # As a share of the map's side.
_NO_TASTE = 1e-10  # A variance of standardised ratings that is only rounding.


class TasteMap(NamedTuple):
    model_name: str
    points: Doubles
    """A row for each of the most rated items."""
    shares: Doubles
    """Of the variance in taste, along each of the two directions."""
    landmarks: dict[int, str]
    """The titles of some outlying rows of `points`, clockwise from the top."""


def learning_curves(ensemble: Ensemble) -> list[tuple[str, Doubles]]:
    """Each iterative model's RMSE on its training rows by epoch, on the ratings' own scale."""
    curves = ((model.label, np.asarray(getattr(model, "curve_", []))) for model in ensemble.models)
    return [(name, curve * ensemble.scale.deviation) for name, curve in curves if len(curve)]


def taste_map(artifact: Artifact) -> TasteMap | None:
    """From the most accurate model whose factors hold two directions of taste, if there is one."""
    history = artifact.ensemble.history
    users = np.flatnonzero(history.user_counts)
    users = users[:: len(users) // _N_USERS + 1]
    items = np.argsort(-history.item_counts, kind="stable")[:_N_ITEMS]
    items = items[history.item_counts[items] > 0]
    errors = dict(artifact.leaderboard.filter(role="model").select("name", "rmse").rows())
    for model in sorted(artifact.ensemble.models, key=lambda model: errors.get(model.label, 0)):
        points = principal_tastes(model, users, items)
        if points.shape[1] >= 2:
            variances = points.var(axis=0)
            landmarks = {row: _title(artifact, items[row]) for row in _outlying(points[:, :2])}
            return TasteMap(model.label, points[:, :2], variances[:2] / variances.sum(), landmarks)
    return None


def principal_tastes(model: Model, users: Longs, items: Longs) -> Doubles:
    """The items' principal components in the model's predictions, less each user's and item's mean.

    Centring both sides removes the biases and constants, whichever columns hold them, and the result does
    not depend on how the model happened to rotate or scale its factors.
    """
    factors = model.factors()
    if factors is None:
        return np.empty((len(items), 0))
    of_users, of_items = factors[0][users].astype(np.float64), factors[1][items].astype(np.float64)
    root = np.linalg.qr(of_users - of_users.mean(axis=0), mode="r") / np.sqrt(len(users))
    directions, sizes, _ = np.linalg.svd((of_items - of_items.mean(axis=0)) @ root.T, full_matrices=False)
    points: Doubles = (directions * sizes)[:, sizes**2 / len(items) > _NO_TASTE]
    return points


def _outlying(points: Doubles) -> list[int]:
    """The farthest point in each sector of the compass, unless its marker would cover another."""
    x, y = (points / points.std(axis=0)).T
    sectors = np.rint(np.arctan2(x, y) / (2 * np.pi) * _N_LANDMARKS) % _N_LANDMARKS
    places = points / np.ptp(points, axis=0)
    chosen: list[int] = []
    for sector in np.unique(sectors):
        row = int(np.where(sectors == sector, np.hypot(x, y), -1).argmax())
        if (np.linalg.norm(places[chosen] - places[row], axis=1) > _MARKER_SIZE).all():
            chosen.append(row)
    return chosen


def _title(artifact: Artifact, item: int) -> str:
    titles = artifact.item_titles or []
    return titles[item] if item < len(titles) else f"Item {artifact.items.decode([item])[0]}"

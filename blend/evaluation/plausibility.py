"""Do new ratings look like those that a blend has learned? Corrupt ones do not follow its predictions."""

import numpy as np

from base_models.core import Doubles, Pairs
from blend.ensemble import Artifact
from blend.tables import RatingTable

_MOST_ROWS = 100_000
_ROWS_PER_USER = 5
"""A user's ratings move together, so all of them count as at most this many independent ones."""
_SURE = 3.5  # Standard errors.
_LEAST_SLOPE = 0.5
_LARGEST_SHIFT = 0.5  # In standard deviations of the ratings.


def find_fault(artifact: Artifact, table: RatingTable) -> str | None:
    """What is wrong with the ratings in `table`, or None. Too few ratings to tell are given the benefit.

    Real ratings rise one for one with the predictions and have the same mean. Reversed, shuffled and
    constant ones do not rise, and those on another scale have another mean.
    """
    ensemble, rows = artifact.ensemble, slice(None, None, len(table.ratings) // _MOST_ROWS + 1)
    pairs, ratings = table.ratings.pairs.take(rows), table.ratings.values[rows].astype(np.float64)
    users, items = table.users.decode(pairs.users), table.items.decode(pairs.items)
    queries = Pairs.of(artifact.users.encode(users), artifact.items.encode(items), pairs.times)
    predictions = ensemble.scale.clip(ensemble.score(queries).values)
    weights = 1 / (1 + np.bincount(pairs.users)[pairs.users] / _ROWS_PER_USER)
    slope, slope_error, shift, shift_error = _regress(ratings, predictions, weights)
    noise = artifact.leaderboard["rmse"].first() or ensemble.scale.deviation
    assert isinstance(noise, float)
    if slope < _LEAST_SLOPE and 1 - slope > _SURE * noise * slope_error:
        return f"they rise by {slope:.2f} for each point of prediction, where real ratings rise by about 1"
    if abs(shift) > max(_LARGEST_SHIFT * ensemble.scale.deviation, _SURE * noise * shift_error):
        return f"their mean differs from the predicted one by {shift:+.2f}"
    return None


def _regress(ratings: Doubles, predictions: Doubles, weights: Doubles) -> tuple[float, float, float, float]:
    """The slope on the predictions and the difference of means, each with its standard error per noise."""
    centred = predictions - np.average(predictions, weights=weights)
    spread = max(float(weights @ centred**2), 1e-12)
    shift = float(np.average(ratings - predictions, weights=weights))
    return float(weights @ (centred * ratings)) / spread, spread**-0.5, shift, float(weights.sum()) ** -0.5

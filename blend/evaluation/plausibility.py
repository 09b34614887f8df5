"""Do new ratings look like those that a blend has learned? Corrupt ones do not follow its predictions."""

import numpy as np

from base_models.core import Pairs
from blend.ensemble import Artifact
from blend.tables import RatingTable

_MOST_ROWS = 100_000
# A user's ratings move together, so they count as at most this many independent ones.
_SLOPE_ROWS_PER_USER, _SHIFT_ROWS_PER_USER = 25, 5
_SURE = 3.5  # Standard errors.
_LEAST_SLOPE = 0.5
_LARGEST_SHIFT = 0.5  # In standard deviations of the ratings.


def find_fault(artifact: Artifact, table: RatingTable) -> str | None:
    """What is wrong with the ratings in `table`, or None. Too few ratings to tell are given the benefit.

    Real ratings rise one for one with the predictions and have the same mean. Reversed, shuffled and
    constant ones do not rise, and those on another scale have another mean.
    """
    if not (artifact.ratings and len(table.ratings)):
        return None
    ensemble, rows = artifact.ensemble, slice(None, None, len(table.ratings) // _MOST_ROWS + 1)
    pairs, ratings = table.ratings.pairs.take(rows), table.ratings.values[rows].astype(np.float64)
    users, items = table.users.decode(pairs.users), table.items.decode(pairs.items)
    queries = Pairs.of(artifact.users.encode(users), artifact.items.encode(items), pairs.times)
    predictions = ensemble.scale.clip(ensemble.score(queries).values)
    noise = float(artifact.leaderboard["rmse"].to_numpy().min(initial=ensemble.scale.deviation))
    counts = np.bincount(pairs.users)[pairs.users]

    weights = 1 / (1 + counts / _SLOPE_ROWS_PER_USER)
    centred = predictions - np.average(predictions, weights=weights)
    spread = max(float(weights @ centred**2), 1e-12)
    slope = weights @ (centred * ratings) / spread
    if slope < min(_LEAST_SLOPE, 1 - _SURE * noise / spread**0.5):
        return f"they rise by {slope:.2f} for each point of prediction, where real ratings rise by about 1"

    weights = 1 / (1 + counts / _SHIFT_ROWS_PER_USER)
    shift = np.average(ratings - predictions, weights=weights)
    if abs(shift) > max(_LARGEST_SHIFT * ensemble.scale.deviation, _SURE * noise / weights.sum() ** 0.5):
        return f"their mean differs from the predicted one by {shift:+.2f}"
    return None

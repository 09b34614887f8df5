"""The best items found so far for each of a block of users."""

import numpy as np

from base_models.core import Doubles, Floats, Longs

_SLACK = 1e-3
"""Covers the rounding of the estimates, where they are otherwise exact."""


class TopN:
    """Users by places, in falling order of utility. Of equal utilities, the lower column comes first."""

    def __init__(self, n_users: int, n_places: int) -> None:
        self.columns = np.full((n_users, n_places), -1)
        self.scores = np.zeros((n_users, n_places))
        self.utilities = np.full((n_users, n_places), -np.inf)
        self._errors = np.zeros((3, n_users))
        """Each user's count, sum and sum of squares of utility minus its estimate."""

    def add(
        self, rows: Longs, columns: Longs, scores: Doubles, utilities: Doubles, estimates: Floats
    ) -> None:
        n_users, n_places = self.columns.shape
        self._errors += [np.bincount(rows, (utilities - estimates) ** power, n_users) for power in range(3)]
        rows = np.append(np.repeat(np.arange(n_users), n_places), rows)
        columns, utilities = np.append(self.columns, columns), np.append(self.utilities, utilities)
        order = np.lexsort((columns, -utilities, rows))
        best = order[np.searchsorted(rows[order], np.arange(n_users))[:, None] + np.arange(n_places)]
        self.columns, self.utilities = columns[best], utilities[best]
        self.scores = np.append(self.scores, scores)[best]

    def thresholds(self, margin: float) -> Doubles:
        """The least estimate that, if `margin` deviations too low, would win each user's last place."""
        _, mean, mean_square = self._errors / np.maximum(self._errors[0], 1)
        deviation: Doubles = np.sqrt(np.maximum(mean_square - mean**2, 0))
        return np.asarray(self.utilities[:, -1] - mean - margin * deviation - _SLACK)

"""The best items found so far for each of a block of users."""

import numpy as np

from base_models.core.arrays import Doubles, Floats, Longs

_SLACK = 1e-3
"""Covers the rounding of the hopes, where they are otherwise exact."""


class Standings:
    """Users by places, in falling order of merit. Of equal merits, the lower column comes first."""

    def __init__(self, n_users: int, n_places: int) -> None:
        self.columns = np.full((n_users, n_places), -1)
        self.scores = np.zeros((n_users, n_places))
        self._merits = np.full((n_users, n_places), -np.inf)
        self._surprises = np.zeros((3, n_users))
        """Each user's count, sum and sum of squares of merit minus hope."""

    def enter(self, rows: Longs, columns: Longs, scores: Doubles, merits: Doubles, hopes: Floats) -> None:
        n_users, n_places = self.columns.shape
        self._surprises += [np.bincount(rows, (merits - hopes) ** power, n_users) for power in range(3)]
        rows = np.append(np.repeat(np.arange(n_users), n_places), rows)
        columns, merits = np.append(self.columns, columns), np.append(self._merits, merits)
        order = np.lexsort((columns, -merits, rows))
        best = order[np.searchsorted(rows[order], np.arange(n_users))[:, None] + np.arange(n_places)]
        self.columns, self._merits = columns[best], merits[best]
        self.scores = np.append(self.scores, scores)[best]

    def bars(self, caution: float) -> Doubles:
        """The hope from which a surprise of `caution` deviations would win each user's last place."""
        _, mean, mean_square = self._surprises / np.maximum(self._surprises[0], 1)
        deviation: Doubles = np.sqrt(np.maximum(mean_square - mean**2, 0))
        return np.asarray(self._merits[:, -1] - mean - caution * deviation - _SLACK)

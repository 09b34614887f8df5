"""Sessions: runs of one user's ratings with no long pause. They are numbered from 1, and 0 means none."""

import numpy as np

from base_models.core.arrays import Codes, Longs
from base_models.core.compiled import allocating_kernel
from base_models.core.ratings import NO_TIME, Pairs, Ratings


def number_sessions(ratings: Ratings, pause: int) -> tuple[Codes, Codes]:
    """Each row's session, and each session's first row. A user's undated ratings make one session."""
    opens = np.ones(len(ratings), np.bool_)
    opens[1:] = (ratings.users[1:] != ratings.users[:-1]) | (ratings.times[1:] > ratings.times[:-1] + pause)
    return np.cumsum(opens, dtype=np.int32), np.flatnonzero(opens).astype(np.int32)


def find_sessions(pairs: Pairs, history: Ratings, first_rows: Codes, pause: int) -> Longs:
    """The session of `history` that each pair would join."""
    rows = _rows_within(pairs.users, pairs.times, history.by_user.starts, history.times, pause)
    return np.searchsorted(first_rows, rows, side="right")


@allocating_kernel
def _rows_within(users: Codes, times: Longs, starts: Longs, history: Longs, pause: int) -> Codes:
    """A row of the user's that lies within `pause` of the time, or -1."""
    rows = np.empty(len(users), np.int32)
    for query, user in enumerate(users):
        rows[query] = -1
        if times[query] > NO_TIME + pause and user < len(starts) - 1:
            row = starts[user] + np.searchsorted(
                history[starts[user] : starts[user + 1]], times[query] - pause
            )
            if row < starts[user + 1] and history[row] - pause <= times[query]:
                rows[query] = row
    return rows

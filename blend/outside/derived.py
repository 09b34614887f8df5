"""Columns that were worked out from the target, such as a model's error, and so are no predictions."""

import re
from collections.abc import Mapping

import numpy as np

from base_models.core import Doubles

_ERROR_WORDS = re.compile(r"(?<![a-z])((abs|sq)?err(ors?)?|resid(uals?)?|res|diff|loss|correct)(?![a-z])")
_CLOSE = 0.03  # As a share of the column's size, which allows for rounding.


def error_columns(columns: Mapping[str, Doubles], targets: Doubles) -> dict[str, str]:
    """For each column that is another one's error, the name of that other. Both hold the same few rows.

    Target less prediction is also the other way round. Unless names or means tell which, both are returned.
    """
    names, values = list(columns), np.array(list(columns.values()))
    errors = targets - values
    with np.errstate(all="ignore"):
        relative = np.nan_to_num(errors / targets, posinf=0, neginf=0)
        forms = [errors, -errors, np.abs(errors), errors**2]
        forms += [scale * form for form in (relative, np.abs(relative)) for scale in (1, 100)]
        if np.isin(targets, (0, 1)).all():
            forms += [
                -np.log(np.maximum(1 - np.abs(errors), 1e-15)),
                np.abs(errors) < 0.5,
                np.abs(errors) > 0.5,
            ]
        gaps = np.min([_distances(values, form.astype(np.float64)) for form in forms], axis=0)
    close = (gaps < _CLOSE * np.sqrt(np.square(values).sum(axis=1))[:, None]) & (values.std(axis=1) > 0)[
        :, None
    ]
    close &= np.abs(errors).sum(axis=1)[:, None] > _CLOSE * np.abs(targets - targets.mean()).sum()
    np.fill_diagonal(close, False)

    def is_the_model(own: int, other: int) -> bool:
        named = [bool(_ERROR_WORDS.search(names[each].casefold())) for each in (own, other)]
        offsets = np.abs(errors[[own, other]].mean(axis=1))
        return bool(named[1] if named[0] != named[1] else offsets[1] - offsets[0] > targets.std() / 2)

    return {
        names[own]: names[other]
        for own, other in zip(*np.nonzero(close), strict=True)
        if not (close[other, own] and is_the_model(own, other))
    }


def _distances(rows: Doubles, others: Doubles) -> Doubles:
    squares = np.square(rows).sum(axis=1)[:, None] + np.square(others).sum(axis=1) - 2 * rows @ others.T
    return np.asarray(np.sqrt(np.abs(np.nan_to_num(squares, nan=np.inf))))

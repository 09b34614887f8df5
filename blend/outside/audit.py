"""The audit that outside predictions pass before a stacker sees them."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from base_models.core import BlendError, Codes, Doubles
from blend.outside.leaks import leaks_among_columns
from blend.outside.rare_ids import leaks_on_rare_ids

AUDITED_ROWS = 100_000
_NEAR = 0.02  # Of the smaller RMSE.


def sample(n_rows: int, most: int = AUDITED_ROWS) -> slice:
    """At most `most` rows, evenly spread."""
    return slice(None, None, n_rows // (most + 1) + 1)


def in_sample_findings(
    predictions: Doubles,
    targets: Doubles,
    ids: Sequence[Codes],
    places: dict[int, str],
    test: Doubles | None = None,
) -> list[str]:
    """A sentence for each of the columns in `places` that looks in-sample."""
    rows, suspects = sample(len(targets)), list(places)
    reasons = chain(
        leaks_on_rare_ids(predictions, targets, ids, suspects) if len(ids) > 1 else (),
        leaks_among_columns(predictions[rows], targets[rows], test, suspects),
    )
    return [
        f"{places[column]} looks in-sample: {reason}. Predict each row with a model that did not train on it."
        for column, reason in dict(reasons).items()
    ]


def near_duplicates(predictions: Doubles, targets: Doubles, names: Sequence[str]) -> list[str]:
    """A sentence for each column that nearly repeats an earlier one."""
    rows = sample(len(targets))
    errors = predictions[rows] - targets[rows, None]
    gram = errors.T @ errors
    squares = np.diag(gram)
    near = squares[:, None] + squares - 2 * gram <= _NEAR**2 * np.minimum.outer(squares, squares)
    return [
        f"{names[column]} is a near-duplicate of {names[first]}, so their weights mean little apart."
        for column, first in enumerate(near.argmax(axis=1))
        if first < column and near[column, first]
    ]


def enforce(findings: Iterable[str], allow_suspect: bool) -> list[str]:
    """Stop on any finding, or return them all as notes if the caller allows them."""
    findings = list(findings)
    if findings and not allow_suspect:
        raise BlendError(
            "\n".join([*findings, "To go on regardless, pass --allow-suspect or allow_suspect=True."])
        )
    return findings

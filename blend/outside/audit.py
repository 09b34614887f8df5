"""The audit that outside predictions pass before a stacker sees them."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from base_models.core import BlendError, Codes, Doubles
from blend.outside.leaks import leaks_among_columns
from blend.outside.rare_ids import leaks_on_rare_ids
from blend.stackers.binary import LogLoss, is_binary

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
    leaks = dict(leaks_among_columns(predictions[rows], targets[rows], test, suspects))
    if leaks and is_binary(targets[rows]):
        # A classifier that is only too cautious looks the same, until it is calibrated.
        confirmed = dict(
            leaks_among_columns(_calibrated(predictions[rows], targets[rows]), targets[rows], None, suspects)
        )
        leaks = {column: reason for column, reason in leaks.items() if column in confirmed}
    reasons = chain(
        leaks_on_rare_ids(predictions, targets, ids, suspects) if len(ids) > 1 else (), leaks.items()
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


def _calibrated(probabilities: Doubles, targets: Doubles) -> Doubles:
    """Each column by Platt's scaling."""
    from sklearn.linear_model import LogisticRegression

    columns = LogLoss(floor=1e-3).link(probabilities).T[:, :, None]
    return np.column_stack(
        [LogisticRegression(C=100).fit(each, targets).predict_proba(each)[:, 1] for each in columns]
    )

"""Erasing users from a trained blend."""

from dataclasses import replace

import numpy as np
import polars as pl

from base_models.core import UNKNOWN, Codes
from blend.ensemble import Artifact
from blend.ensemble.list_validation import ListValidation
from blend.serving.updating import recounted
from blend.stackers import OutOfFold
from blend.stackers.stacker import CrossValidation


def without_users(artifact: Artifact, ids: pl.Series) -> Artifact:
    """A copy with no id, history, parameter, attribute or held-out row of these users."""
    users, kept = artifact.users.without(ids)
    if len(users) == len(artifact.users):
        return artifact
    codes = np.zeros(len(artifact.users), np.int32)
    codes[kept] = np.arange(len(kept))
    unrated, oof, validation = artifact.unrated, artifact.oof, artifact.validation
    if oof is not None:
        oof, validation = _held_out_rows(oof, validation, codes)
    return recounted(
        replace(
            artifact,
            users=users,
            ratings=artifact.ratings and artifact.ratings.for_users(kept),
            lists=artifact.lists and artifact.lists.for_users(kept),
            unrated=(unrated and unrated.of_users(kept[kept < unrated.n_users])) or None,
            oof=oof,
            validation=validation,
            list_validation=artifact.list_validation and _judged_users(artifact.list_validation, codes),
        )
    )


def _held_out_rows(
    oof: OutOfFold, validation: CrossValidation | None, codes: Codes
) -> tuple[OutOfFold | None, CrossValidation | None]:
    """`codes` has each user's new code, which is `UNKNOWN` for one who is forgotten."""
    kept = codes[oof.groups] != UNKNOWN
    if validation is None or not (judged := kept[validation.rows]).any():
        return None, None
    validation = validation._replace(
        rows=np.cumsum(kept)[validation.rows[judged]] - 1,
        candidates={name: values[judged] for name, values in validation.candidates.items()},
        served=validation.served[judged],
    )
    return replace(oof, users=codes[oof.users], groups=codes[oof.groups]).take(kept), validation


def _judged_users(found: ListValidation, codes: Codes) -> ListValidation:
    kept = codes[found.users] != UNKNOWN
    return found.unfitted(
        users=codes[found.users][kept],
        served_ndcg=found.served_ndcg[kept],
        best_ranker_ndcg=found.best_ranker_ndcg[kept],
    )

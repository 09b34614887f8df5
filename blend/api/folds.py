"""A blend's folds as a table that any tool can follow."""

import numpy as np
import polars as pl

from base_models.core import NO_TIME, random_folds
from blend.storage.atomic import PathLike
from blend.tables import Columns, Source, read_ratings, write_table
from blend.tables.columns import AUTOMATIC
from blend.training.folds import Scheme
from blend.training.planning import plan
from blend.training.recipe import Recipe
from blend.training.request import Request

NEVER = -1
"""The fold of a row that needs no prediction."""


def export_folds(
    ratings: Source,
    output: PathLike | None = None,
    *,
    validation: Scheme | None = None,
    random_state: int = 0,
    recipe: Recipe | PathLike | None = None,
    columns: Columns = AUTOMATIC,
) -> pl.DataFrame:
    """Each rating with the `fold` that predicts it, as a `Blend` with the same settings holds it out.

    Args:
        ratings: A path or a table, read with `columns`.
        output: A file to write the result to.
        validation, random_state, recipe: As in `Blend`.

    Returns:
        `user`, `item`, `rating`, any `timestamp`, and `fold`. Under "random", fold k trains on all other
        folds. Otherwise it trains on the rows whose `train_k` is 1, and rows of fold -1 need no prediction.
        The ids of a text file are text.

    Raises:
        BlendError: If the table cannot be read or cut that way, or if `output` cannot be written.
    """
    table = read_ratings(ratings, columns)
    rows, planned = table.ratings, plan(Request(validation=validation, recipe=recipe), table)
    ids = {"user": table.users.decode(rows.users), "item": table.items.decode(rows.items)}
    exported = pl.DataFrame(ids) if table.typed else pl.DataFrame(ids).cast(pl.String)
    exported = exported.with_columns(rating=rows.values)
    if rows.time_span:
        exported = exported.with_columns(timestamp=pl.Series(rows.times).replace(NO_TIME, None))

    assignment, training = np.full(len(rows), NEVER, np.int8), {}
    if planned.validation == "random":
        assignment[:] = random_folds(len(rows), planned.n_folds, random_state)
    else:
        folds = planned.folds(rows, random_state)
        for number, fold in enumerate(folds):
            assignment[fold.backdated] = number
            training[f"train_{number}"] = fold.fit.view(np.int8)
        # A row that two folds want goes to the one that has not seen what came after it.
        for number, fold in enumerate(folds):
            assignment[fold.held] = number
    exported = exported.hstack(pl.DataFrame({"fold": assignment, **training}))
    if output is not None:
        write_table(output, exported, inputs=[ratings])
    return exported

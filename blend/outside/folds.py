"""A blend's folds as a table that any tool can follow."""

import numpy as np
import polars as pl

from base_models import NO_TIME
from blend.recipes.choosing import find_recipe
from blend.recipes.recipe import Recipe
from blend.storage.atomic import PathLike
from blend.tables import Columns, Source, read_ratings, write_table
from blend.tables.columns import AUTOMATIC
from blend.validation import Scheme, default_scheme, make_folds, random_partition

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

    Under "random", fold k trains on all other folds. Under "latest" and "future" it trains on the rows whose
    `train_k` is 1, and rows of fold -1 need no prediction.
    """
    choose = find_recipe(recipe)
    table = read_ratings(ratings, columns)
    rows = table.ratings
    plan = choose(rows).unfitted(**{"validation": validation} if validation else {})
    scheme = plan.validation or default_scheme(rows)
    exported = pl.DataFrame(
        {
            "user": table.users.decode(rows.users),
            "item": table.items.decode(rows.items),
            "rating": rows.values,
        }
    )
    if rows.time_span:
        exported = exported.with_columns(timestamp=pl.Series(rows.times).replace(NO_TIME, None))

    assignment, training = np.full(len(rows), NEVER, np.int8), {}
    if scheme == "random":
        assignment[:] = random_partition(len(rows), plan.n_folds, random_state)
    else:
        folds = make_folds(rows, scheme, plan.n_folds, plan.held_out_rows, random_state)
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

"""Ratings by three clubs of users, with attributes, and a small blend of both tasks for them."""

from functools import cache

import numpy as np
import polars as pl

import blend
from base_models import EASE, Baseline, BayesianMF, BiasedMF, Follows, ImplicitALS, ItemAttributes, Likely
from blend.stackers import FeatureWeighted, Softmax

START = 1_600_000_000


def _ratings(n_users=240):
    """Each user keeps to 40 items, and likes either their odd or their even ones."""
    rng = np.random.default_rng(0)
    rows = [
        (
            f"user-{user:03}",
            user % 3 * 40 + item,
            round(2.2 + 2 * (item % 2 == user % 2) + rng.normal(0, 0.4)),
        )
        for user in range(n_users)
        for item in rng.choice(40, 16, replace=False).tolist()
    ]
    table = pl.DataFrame(rows, ["user", "item", "rating"], orient="row").sample(
        fraction=1, shuffle=True, seed=0
    )
    return table.with_columns(pl.col("rating").clip(1, 5), timestamp=START + 600 * pl.int_range(len(table)))


def catalogue(items):
    return pl.DataFrame({"item": items}).with_columns(
        title=pl.format("Film {}", "item"),
        club=pl.format("c{}", pl.col("item") // 40 % 3),
        price=pl.col("item") * 1.5,
    )


RATINGS = _ratings()
PEOPLE = RATINGS.select(pl.col("user").unique().sort()).with_columns(age=pl.int_range(pl.len()) * 0.25)
RECIPE = blend.Recipe(
    models=[BayesianMF(n_epochs=12), BiasedMF(n_factors=8), Baseline()],
    stacker=FeatureWeighted(),
    rankers=[Likely(), EASE(), ImplicitALS(n_factors=8), Follows(), ItemAttributes()],
    list_stackers=[Softmax()],
    n_folds=2,
)


@cache
def _trained(task):
    model = blend.Blend(recipe=RECIPE, task=task, validation="random", cache=False)
    return model.fit(RATINGS, user_features=PEOPLE, item_features=catalogue(range(121)))


def trained(task="both"):
    """A copy that may be changed. Item 120 has only attributes."""
    model = blend.Blend(recipe=RECIPE, task=task, validation="random", cache=False)
    vars(model).update(vars(_trained(task)))
    return model

"""The built-in recipes, from the quickest to the most accurate. Each adapts to the ratings."""

from collections.abc import Callable

from base_models import (
    ALS,
    NSVD,
    RBM,
    SVD,
    Baseline,
    BayesianMF,
    BiasedMF,
    GlobalEffects,
    ItemKNN,
    JointKNN,
    Model,
    Ratings,
    ResidualKNN,
    SVDpp,
    TemporalMF,
    UserKNN,
)
from blend.meta_features import MetaFeatures
from blend.recipes.recipe import Recipe
from blend.stackers import GBDT, Auto, Bagged, Binned, FeatureWeighted, Greedy, Linear, Neural

_RBM_MOST_RATINGS = 10_000_000  # It fits on one thread.


def quickest(ratings: Ratings) -> Recipe:
    return fast(ratings).unfitted(models=[BiasedMF(n_epochs=8), Baseline()], held_out_rows=20_000)


def fast(ratings: Ratings) -> Recipe:
    return Recipe(
        models=[_temporal(ratings, n_epochs=12), BiasedMF(n_epochs=8), Baseline()],
        stacker=Auto(stackers=[Greedy(), Linear()]),
        meta_features=MetaFeatures(timeline=False),
        held_out_rows=50_000,
        prune=True,
    )


def brisk(ratings: Ratings) -> Recipe:
    return Recipe(
        models=[_corrected(BayesianMF(n_epochs=25)), ItemKNN(), *fast(ratings).models],
        stacker=Auto(stackers=[Greedy(), Linear(), FeatureWeighted()]),
        held_out_rows=50_000,
        prune=True,
    )


def default(ratings: Ratings) -> Recipe:
    rbm = [RBM()] if len(ratings) <= _RBM_MOST_RATINGS else []
    return Recipe(
        models=[_corrected(BayesianMF()), ItemKNN(), _temporal(ratings), *rbm, BiasedMF(), SVD(), Baseline()],
        stacker=Auto(stackers=[Greedy(), Linear(), FeatureWeighted(), Neural(), GBDT()]),
        prune=True,
    )


def best(ratings: Ratings) -> Recipe:
    models = [JointKNN(reg=0.5), NSVD(), UserKNN(), ALS(), GlobalEffects()]
    stackers = [
        Greedy(),
        Linear(),
        Binned(),
        FeatureWeighted(),
        Bagged(stacker=Neural()),
        GBDT(n_trees=800, learning_rate=0.03),
    ]
    return Recipe(
        models=default(ratings).models + models,
        stacker=Auto(stackers=stackers),
        held_out_rows=400_000,
        prune=True,
    )


def _temporal(ratings: Ratings, n_epochs: int = 20) -> Model:
    """timeSVD++, which without dates is SVD++."""
    return TemporalMF(n_epochs=n_epochs) if ratings.time_span else SVDpp(n_epochs=n_epochs)


def _corrected(model: Model) -> Model:
    return ResidualKNN(base=model, name=f"{model.label}+kNN")


PRESETS: dict[str, Callable[[Ratings], Recipe]] = {"fast": fast, "default": default, "best": best}
LADDER = [quickest, fast, brisk, default, best]
"""What a time limit chooses from."""

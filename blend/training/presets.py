"""The built-in recipes, from the quickest to the most accurate. Each adapts to the ratings."""

from collections.abc import Callable

from base_models import (
    NSVD,
    RBM,
    SVD,
    Baseline,
    BayesianMF,
    BiasedMF,
    GlobalEffects,
    ImplicitKNN,
    ItemKNN,
    JointKNN,
    Model,
    Ratings,
    ResidualKNN,
    SVDpp,
    TemporalMF,
    UserKNN,
)
from blend.ensemble.meta_features import MetaFeatures
from blend.stackers import GBDT, Auto, Bagged, Binned, Combined, FeatureWeighted, Greedy, Linear, Neural
from blend.training.recipe import Recipe

_FAST_BAYESIAN_MOST_RATINGS = 3_000_000  # Beyond this, its memory is out of place in a quick recipe.
_MANY_RATINGS = 10_000_000  # With more, the RBM on its one thread and the SVD cost far more than they add.
_FEW_RATINGS = 500_000  # With more, ImplicitKNN adds little. Nor, given dates, do the RBM and UndatedMF.


def quickest(ratings: Ratings) -> Recipe:
    return fast(ratings).unfitted(models=[BiasedMF(n_epochs=8), Baseline()], held_out_rows=20_000)


def fast(ratings: Ratings) -> Recipe:
    """Light to train and to score: no neighbours, no features of time, and a linear stacker."""
    if len(ratings) <= _FAST_BAYESIAN_MOST_RATINGS:
        leader: Model = BayesianMF(n_epochs=_sweeps(ratings, 1 / 16), neighbour_weight=0)
    else:
        leader = _temporal(ratings, n_epochs=12)
    return Recipe(
        models=[leader, BiasedMF(n_epochs=8), Baseline()],
        stacker=Auto(stackers=[Greedy(), Linear()]),
        meta_features=MetaFeatures(timeline=False),
        held_out_rows=50_000,
        prune=True,
    )


def medium(ratings: Ratings) -> Recipe:
    return Recipe(
        models=[BayesianMF(n_epochs=_sweeps(ratings, 1 / 4)), ItemKNN(), Baseline()],
        stacker=Auto(stackers=[Greedy(), Linear(), FeatureWeighted()]),
        held_out_rows=80_000,
        fold_effort=0.25,
        prune=True,
    )


def default(ratings: Ratings) -> Recipe:
    """One long Bayesian fit, and the cheap models whose errors differ most from its own."""
    few, many = len(ratings) <= _FEW_RATINGS, len(ratings) > _MANY_RATINGS
    models: list[Model] = [ItemKNN(max_links=128), Baseline(), *([] if many else [SVD()])]
    effort, fold_effort = 3 / 4, 0.2
    if few:  # Time gains more in refitting the stackers, which are short of rows, than in sweeps.
        models += [ImplicitKNN(), RBM(n_epochs=6)]
        effort, fold_effort = 1 / 2, 0.14
    if ratings.time_span:
        models += [TemporalMF(n_factors=32, n_epochs=10), *_undated(ratings, 0.15)]
    elif few:
        models.append(JointKNN())
    elif not many:  # These gain more than the sweeps that they replace.
        models += [RBM(n_epochs=6), JointKNN()]
        effort = 1 / 2
    leader = BayesianMF(n_factors=_factors(ratings, 0 if many else 16), n_epochs=_sweeps(ratings, effort))
    stackers = [Linear(), FeatureWeighted(), Neural(), GBDT(learning_rate=0.1, max_depth=4)]
    stacker = Combined(stackers=stackers, judged_rows=8_000, refit=few)
    return Recipe(models=[leader, *models], stacker=stacker, fold_effort=fold_effort, prune=True)


def best(ratings: Ratings) -> Recipe:
    """A larger Bayesian fit, a second with the other link, the rest of the kit, and slower stackers."""
    other = BayesianMF(link="linear" if BayesianMF().is_ordinal(ratings) else "probit", neighbour_weight=0)
    models = [
        BayesianMF(n_factors=_factors(ratings, 32), n_epochs=_sweeps(ratings, 1.5)),
        *([RBM(), ImplicitKNN()] if len(ratings) <= _MANY_RATINGS else []),
        *(_temporal(ratings), ItemKNN(), Baseline(), SVD(), BiasedMF(), *_undated(ratings, 1 / 4)),
        ResidualKNN(base=other.unfitted(n_epochs=_sweeps(ratings, 1 / 2))),
        *(GlobalEffects(), NSVD(), UserKNN(), JointKNN()),
    ]
    trees = GBDT(n_trees=600, learning_rate=0.04, max_depth=5, feature_share=0.2)
    stackers = [Linear(), Binned(), FeatureWeighted(), Bagged(stacker=Neural(), n_bags=3), trees]
    stacker = Combined(stackers=stackers)
    return Recipe(models=models, stacker=stacker, held_out_rows=300_000, fold_effort=0.12, prune=True)


def _factors(ratings: Ratings, n_more: int) -> int:
    """Those that `BayesianMF` would choose, and `n_more` where there is more structure to find."""
    n_factors = BayesianMF().size(ratings)[0]
    return n_factors + n_more * (n_factors > 16 and min(ratings.n_users, ratings.n_items) > 1000)


def _sweeps(ratings: Ratings, share: float) -> int:
    """A share of the sweeps that `BayesianMF` would choose."""
    return max(12, round(share * BayesianMF().size(ratings)[1]))


def _undated(ratings: Ratings, share: float) -> list[Model]:
    if not ratings.time_span or len(ratings) > _FEW_RATINGS:
        return []
    return [
        BayesianMF(name="UndatedMF", use_time=False, n_epochs=_sweeps(ratings, share), neighbour_weight=0)
    ]


def _temporal(ratings: Ratings, n_epochs: int = 20) -> Model:
    """timeSVD++, which without dates is SVD++."""
    return TemporalMF(n_epochs=n_epochs) if ratings.time_span else SVDpp(n_epochs=n_epochs)


PRESETS: dict[str, Callable[[Ratings], Recipe]] = {"fast": fast, "default": default, "best": best}
LADDER = [quickest, fast, medium, default, best]
"""What a time limit chooses from."""

"""The whole job on generated ratings."""

from base_models import EASE, Baseline, BayesianMF, BiasedMF, ItemKNN, Popularity, RandomWalk
from blend.api.model import Blend, load
from blend.api.synthetic import generate_ratings
from blend.evaluation.results import Evaluation
from blend.progress import Progress
from blend.stackers import GBDT, Auto, Linear, Neural
from blend.storage.artifact import check_artifact_target
from blend.storage.atomic import PathLike
from blend.training.recipe import Recipe

_TRAIN_ROWS, _TEST_ROWS = 40_000, 4_000


def run_demo(folder: PathLike, n_jobs: int | None = None, verbose: bool = False) -> tuple[Blend, Evaluation]:
    """Train, save to `folder` and reload. Returns the reloaded blend and its errors on unseen ratings."""
    check_artifact_target(folder)
    models = [BayesianMF(n_epochs=40), ItemKNN(), BiasedMF(), Baseline()]
    stacker = Auto(stackers=[Linear(), Neural(), GBDT()])
    recipe = Recipe(
        models=models,
        stacker=stacker,
        rankers=[Popularity(), RandomWalk(), EASE()],
        validation="random",
        held_out_rows=_TRAIN_ROWS // 2,
    )
    model = Blend(recipe=recipe, task="both", n_jobs=n_jobs, cache=False, verbose=verbose)
    Progress(verbose).say(
        "These ratings are generated, with planted tastes and drift: no real person gave them."
    )
    ratings = generate_ratings(_TRAIN_ROWS + _TEST_ROWS)
    model.fit(ratings.head(_TRAIN_ROWS)).save(folder)
    reloaded = load(folder, n_jobs=n_jobs, verbose=verbose)
    return reloaded, reloaded.evaluate(ratings.tail(_TEST_ROWS))

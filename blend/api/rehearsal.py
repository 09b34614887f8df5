"""Training on a few generated ratings, so that numba compiles and caches the kernels."""

from base_models import RBM, BayesianMF, ImplicitKNN
from blend.api.model import Blend
from blend.api.synthetic import generate_ratings
from blend.tables import read_ratings
from blend.training.presets import default


def train_later_stages() -> None:
    """The default recipe without the chains, with which a real run starts, or what only small data gets."""
    table = generate_ratings(1500)
    recipe = default(read_ratings(table).ratings)
    models = [model for model in recipe.models if not isinstance(model, BayesianMF | RBM | ImplicitKNN)]
    Blend(recipe=recipe.unfitted(models=models, held_out_rows=150), n_jobs=1, cache=False).fit(table)

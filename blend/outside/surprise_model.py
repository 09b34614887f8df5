"""An algorithm of the Surprise library as a base model."""

import copy
from itertools import repeat
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from base_models.core import BlendError, Cost, Forecast, Foreign, Model, Pairs, Ratings


def _algorithm(given: object) -> object:
    if isinstance(given, type) or not hasattr(given, "default_prediction"):
        raise ValueError("it needs an algorithm such as SVD()")
    if type(given).__name__ == "NormalPredictor":
        raise ValueError("NormalPredictor draws each prediction at random. Blend another algorithm")
    return given


class SurpriseModel(Model, Foreign):
    """A copy of `algorithm`, fitted on the ratings stretched to run over `scale`.

    Surprise's defaults are tuned for 1 to 5, and its NMF and cosine need positive ratings, so it never sees
    the standardised ones. The copy is quiet, does not clip, and is seeded where its `random_state` is None.
    Unknown users and items get the algorithm's own fallback. An update refits. Surprise keeps each rating as
    Python objects, about 250 bytes, and its kNN a square matrix besides. Give your own `scale`, as its lowest
    and highest rating, if the settings were tuned on it.
    """

    algorithm: Annotated[Any, AfterValidator(_algorithm)]
    scale: tuple[float, float] = (1.0, 5.0)

    pickled = ("algorithm", "algorithm_")

    @property
    def label(self) -> str:
        return self.name or f"Surprise{type(self.algorithm).__name__}"

    def _fit(self, ratings: Ratings) -> None:
        from surprise import Dataset, Reader

        low, high = self.scale
        if low >= high:
            raise BlendError(f"{self.label}: scale={self.scale} must run from low to high.")
        lowest, highest = float(ratings.values.min()), float(ratings.values.max())
        self.stretch_ = (high - low) / (highest - lowest or 1)
        self.shift_ = low - self.stretch_ * lowest
        # Whole stars must come back whole: SlopeOne and CoClustering would cut 2.9999999 to 2.
        stretched = ratings.values.astype(np.float64) * self.stretch_ + self.shift_
        values = stretched.round(5 - int(np.ceil(np.log10(high - low))))
        rows = list(zip(ratings.users.tolist(), ratings.items.tolist(), values.tolist(), repeat(None)))

        algorithm = copy.deepcopy(self.algorithm)
        algorithm.verbose = False
        if getattr(algorithm, "random_state", 0) is None:  # It would draw from numpy's global generator.
            algorithm.random_state = self.random_state
        algorithm.fit(Dataset(Reader(rating_scale=self.scale)).construct_trainset(rows))
        self.algorithm_ = algorithm

    def _predict(self, pairs: Pairs) -> Forecast:
        values, covered = np.empty(len(pairs)), (pairs.users > 0) & (pairs.items > 0)
        for row, (user, item) in enumerate(zip(pairs.users.tolist(), pairs.items.tolist(), strict=True)):
            answer = self.algorithm_.predict(user, item, clip=False)
            values[row] = answer.est
            if answer.details["was_impossible"]:
                covered[row] = False
        return Forecast(((values - self.shift_) / self.stretch_).astype(np.float32), covered)

    def cost(self, ratings: Ratings) -> Cost:
        side = ratings.n_users if self.algorithm.sim_options["user_based"] else ratings.n_items
        n_similarities = side**2 if hasattr(self.algorithm, "min_k") else 0
        return Cost(
            seconds=1e-5 * len(ratings) + 1e-7 * n_similarities,
            memory=400.0 * len(ratings) + 40.0 * n_similarities,
        )

"""How the rankers and stackers of a blend of lists did on held-out events."""

from typing import Any

import numpy as np
from pydantic import InstanceOf

from base_models.core import Component


class ListValidation(Component):
    """Figures for lists of ten, on users that the stackers had not fitted.

    Args:
        entries: The leaderboard, best first. Each has a `name`, a `role` ("ranker" or "stacker"), `ndcg`,
            `recall`, `coverage`, the `seconds` of all its fits, and whether it is `used` in serving.
        served: The name of the entry whose lists are served.
        best_ranker: The name of the best single ranker.
        candidate_recall: The share of a user's hits that were among the candidates.
        users: The judged users' codes. There are none if nothing held out was a hit; every figure is then 0.
        served_ndcg, best_ranker_ndcg: For each of `users`, the mean over the folds that judged them.
    """

    entries: list[dict[str, Any]]
    served: str
    best_ranker: str
    candidate_recall: float
    users: InstanceOf[np.ndarray]
    served_ndcg: InstanceOf[np.ndarray]
    best_ranker_ndcg: InstanceOf[np.ndarray]

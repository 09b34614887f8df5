"""Running each kernel that serving needs once, so that numba compiles and caches it."""

from dataclasses import replace

import numpy as np

from base_models.core import UNKNOWN, Pairs
from blend.ensemble import Ensemble
from blend.serving.lists.batches import recommend_batches
from blend.serving.lists.eligible import Limits
from blend.serving.lists.histories import history_of
from blend.serving.lists.lister import ListOptions
from blend.serving.lists.search import Rank
from blend.serving.lists.similar import similar_batches
from blend.serving.scoring import Scorer
from blend.serving.visitor import Visitor
from blend.stackers.out_of_fold import StackerInputs
from blend.tables.columns import AUTOMATIC


def score_backwards(ensemble: Ensemble) -> None:
    """Run the steps of `Ensemble.score` from the last to the first, each on a row of its own."""
    if stacker := ensemble.stacker:
        row = StackerInputs.of_columns(ensemble.model_names, np.zeros((1, len(ensemble.model_names))))
        names = stacker.feature_names_
        stacker.members_[0].predict(
            replace(row, feature_names=names, features=np.zeros((1, len(names)), np.float32))
        )
    for model in filter(None, [ensemble.meta_features, *reversed(ensemble.models)]):
        model.forecast(ensemble.history.pairs.take(slice(-1, None)))


def exercise(scorer: Scorer) -> None:
    """Score, list and serve a visitor in every way, for one of the blend's own users."""
    artifact, history = scorer.artifact, scorer.artifact.history
    ensemble, ranks = artifact.ratings, list[Rank](["likely"] if artifact.lists else [])
    user, items = artifact.users.decode(history.users[:1]), artifact.items.decode(history.items[:2])
    ratings = None if artifact.rating_range is None else artifact.rating_range[: len(items)]
    visitor = Visitor(artifact, *history_of(artifact, items, ratings, None))
    if ensemble:
        first, last = ensemble.time_span or (0, 0)
        users, codes, times = np.meshgrid(
            [UNKNOWN, history.users[0]], [UNKNOWN, history.items[0]], [first, last, last + 1]
        )
        pairs = Pairs.of(users.ravel(), codes.ravel(), times.ravel())
        outside = dict.fromkeys(ensemble.outside_names, np.full(len(pairs), ensemble.scale.mean))
        for queries in pairs, pairs.undated():
            ensemble.score(queries, outside, 0.9 if ensemble.stacker else None)
        if not outside:
            visitor.predict(items)
            ranks = ["likely", "rating"]
    for rank in ranks:
        visitor.recommend(rank=rank, diversity=0.5, why=True)
        options = ListOptions(rank=rank, diversity=0.5, why=True, predict=True)
        for added in None, [(user[0], items[0], *(ratings or ())[:1])]:
            list(recommend_batches(scorer, user, added, AUTOMATIC, Limits(), options))
    list(similar_batches(scorer, items, 10))

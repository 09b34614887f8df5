"""Boosted trees as the stacker of lists: fitted by LightGBM, and kept as those of `GBDT` are."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from base_models.core import UNKNOWN, Doubles, Floats, Mask
from blend.stackers.gbdt import Share, missing_trees, tree_settings
from blend.stackers.lists.softmax import Softmax
from blend.stackers.lists.stacker import Candidates, ListStacker
from blend.stackers.runs import Runs
from blend.stackers.trees import complete_trees, sum_trees

_QUERIES_PER_TREE = 40


class LambdaRank(ListStacker, kind="lambdarank"):
    """Boosted trees that improve on `Softmax` (Burges, "From RankNet to LambdaRank to LambdaMART", 2010).

    Args:
        n_trees: The most trees. Few queries get fewer.
        learning_rate, max_depth, n_leaves, min_leaf_rows, feature_share: As in `GBDT`.
        name, random_state: As in `ListStacker`.
    """

    n_trees: PositiveInt = 50
    learning_rate: PositiveFloat = 0.1
    max_depth: Annotated[int, Field(ge=1, le=10)] = 6
    n_leaves: Annotated[int, Field(ge=2)] = 31
    min_leaf_rows: PositiveInt = 200
    feature_share: Share = 0.3

    def usable(self, say: Callable[[str], None]) -> bool:
        if advice := missing_trees():
            say(f"Leaving out {self.label}. {advice}")
        return not advice

    def _fit(self, candidates: Candidates, hits: Mask) -> None:
        import lightgbm

        self.linear_ = Softmax().fit(candidates, hits)
        drawn, features = candidates.items != UNKNOWN, candidates.features.reshape(hits.size, -1)
        settings = tree_settings(self, drawn.size) | {
            "objective": "lambdarank",
            "lambdarank_truncation_level": 20,
            "lambda_l2": 10.0,
        }
        rows = lightgbm.Dataset(
            features if drawn.all() else features[drawn.ravel()],
            hits[drawn],
            group=drawn.sum(axis=1),
            init_score=self.linear_.predict(candidates)[drawn],
            params=settings,
        )
        booster = lightgbm.train(settings, rows, min(self.n_trees, len(hits) // _QUERIES_PER_TREE + 1))
        self.columns_, self.thresholds_, self.leaves_ = complete_trees(booster, self.max_depth)

    def _predict(self, features: Floats) -> Doubles:
        trees = sum_trees(Runs.of(features), self.columns_, self.thresholds_, self.leaves_)
        return trees + self.linear_._predict(features)

"""The mean of one stacker fitted on several samples."""

import numpy as np
from pydantic import Field, InstanceOf, PositiveInt

from base_models.core.arrays import Doubles
from base_models.core.threads import parallel_map
from blend.out_of_fold import Evidence, OutOfFold
from blend.seeds import derive_seed
from blend.stackers.gbdt import Share
from blend.stackers.neural import Neural
from blend.stackers.stacker import Stacker


class Bagged(Stacker, kind="bagged"):
    """Bagging (Breiman, "Bagging Predictors", 1996), with a new seed and `share` of the rows in each bag.

    Rows are drawn without replacement, since a repeated row would mislead a stacker's early stopping.
    """

    stacker: InstanceOf[Stacker] = Field(default_factory=Neural)
    n_bags: PositiveInt = 4
    share: Share = 0.9

    def seconds(self, n_rows: int) -> float:
        return self.n_bags * self.stacker.seconds(n_rows)

    def _fit(self, oof: OutOfFold) -> None:
        def fit_bag(bag: int) -> Stacker:
            seed = derive_seed(self.random_state, bag)
            rows = np.random.default_rng(seed).permutation(len(oof))[: max(1, round(self.share * len(oof)))]
            return self.stacker.unfitted(random_state=seed).fit(oof.take(np.sort(rows)))

        self.bags_ = parallel_map(fit_bag, range(self.n_bags))

    def _predict(self, evidence: Evidence) -> Doubles:
        return np.asarray(sum(bag.predict(evidence) for bag in self.bags_) / self.n_bags)

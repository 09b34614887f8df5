"""The mean of one stacker fitted on several samples."""

from collections.abc import Callable
from typing import Self

import numpy as np
from pydantic import Field, InstanceOf, PositiveInt

from base_models.core import Doubles, derive_seed, parallel_map
from blend.stackers.gbdt import Share
from blend.stackers.neural import Neural
from blend.stackers.out_of_fold import OutOfFold, StackerInputs
from blend.stackers.stacker import Stacker


class Bagged(Stacker, kind="bagged"):
    """The mean of `n_bags` fits of `stacker`, each with a new seed and `share` of the rows (Breiman, 1996).

    Rows are drawn without replacement, since a repeated row would mislead a stacker's early stopping.
    `most_rows` caps each sample.
    """

    stacker: InstanceOf[Stacker] = Field(default_factory=Neural)
    n_bags: PositiveInt = 4
    share: Share = 0.9
    most_rows: PositiveInt | None = None

    def usable(self, say: Callable[[str], None]) -> Self:
        return self.unfitted(stacker=self.stacker.usable(say))

    def seconds(self, n_rows: int) -> float:
        return self.n_bags * self.stacker.seconds(n_rows)

    def _fit(self, oof: OutOfFold) -> None:
        def fit_bag(bag: int) -> Stacker:
            seed = derive_seed(self.random_state, bag)
            rows = np.random.default_rng(seed).permutation(len(oof))[: max(1, round(self.share * len(oof)))]
            return self.stacker.unfitted(random_state=seed).fit(oof.take(np.sort(rows[: self.most_rows])))

        self.bags_ = parallel_map(fit_bag, range(self.n_bags))

    def _predict(self, queries: StackerInputs) -> Doubles:
        return np.asarray(sum(bag.predict(queries) for bag in self.bags_) / self.n_bags)

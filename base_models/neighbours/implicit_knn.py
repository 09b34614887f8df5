"""Item neighbourhoods from who rated what, whatever the rating was."""

import numpy as np
import scipy
from pydantic import PositiveInt

from base_models.baselines.baseline import Baseline
from base_models.bayesian_mf.neighbours import SIGNALS, Bytes, describe_neighbours, to_bytes
from base_models.core.arrays import Codes, Floats, Mask
from base_models.core.model import Cost, Forecast, Model
from base_models.core.ratings import Pairs, Ratings
from base_models.core.simd import zero_rows
from base_models.core.subspace import directions_cost, top_directions
from base_models.core.threads import even_blocks, run_blocks

_N_PASSES = 3
_COUNT_POWER = 0.3
_COUNT_PRIOR = 5


class ImplicitKNN(Model):
    """b_ui + sum of w_j z_uj / (0.7 + sum of w_j), over the items j of u, where w_j is a cosine to the fifth.

    z is the residual of a `Baseline`. The cosine is between rows of the top singular vectors of the matrix
    that marks who rated what, with busy users and items scaled down. Items are then alike if the same people
    choose them, which few ratings show sooner than they show a shared taste.

    An unseen user or item gets b_ui. Memory is `n_factors` numbers an item and 2 bytes a rating.

    Args:
        n_factors: The singular vectors kept.
        name, random_state: As in `Model`.
    """

    n_factors: PositiveInt = 64

    _per_user = ()

    def _fit(self, ratings: Ratings) -> None:
        self.baseline_ = Baseline().fit(ratings)
        self.directions_ = self._directions(ratings)
        self._find_residuals()

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self.directions_ = self._directions(ratings)
        self._update_users(ratings, fresh, before)

    def _update_users(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self.baseline_ = self.baseline_.update(ratings, fresh)
        self._find_residuals()

    def _keep_users(self, users: Codes, before: Ratings) -> None:
        self.residuals_: Bytes = self.residuals_[before.rows_of(users)]

    def _directions(self, ratings: Ratings) -> Floats:
        users, items = (
            (counts + _COUNT_PRIOR).astype(np.float32) ** -_COUNT_POWER
            for counts in (ratings.user_counts, ratings.item_counts)
        )
        marks = users[ratings.users] * items[ratings.items]
        matrix = scipy.sparse.csr_array(
            (marks, ratings.items, ratings.by_user.starts), shape=(len(users), len(items))
        )
        rng = np.random.default_rng(self.random_state)
        vectors, squares = top_directions(matrix, self.n_factors, _N_PASSES, rng)
        vectors *= squares**0.25 * (ratings.item_counts > 0)[:, None]
        directions = zero_rows(*vectors.shape)
        directions[:, : len(squares)] = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-4)
        return directions

    def _find_residuals(self) -> None:
        """A baseline knows no time, so they are the same with dates and without."""
        residuals = to_bytes(self.history_.values - self.baseline_.predict(self.history_.pairs))
        self.residuals_ = np.column_stack([residuals, residuals])

    def _predict(self, pairs: Pairs) -> Forecast:
        def describe(start: int, stop: int) -> None:
            block = pairs.take(slice(start, stop))
            signals[:, start:stop] = describe_neighbours(
                block, self.history_, self.residuals_, self.directions_
            )

        signals = np.empty((len(SIGNALS), len(pairs)), np.float32)
        run_blocks(describe, even_blocks(len(pairs), 8192))
        values = self.baseline_.predict(pairs) + signals[0]
        return Forecast(values, signals=dict(zip(SIGNALS, signals, strict=True)))

    def cost(self, ratings: Ratings) -> Cost:
        return directions_cost(len(ratings), ratings.n_items, self.n_factors, _N_PASSES)

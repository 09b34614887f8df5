"""`BayesianMF`: its settings and their defaults."""

import time
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from base_models.bayesian_mf.chain import Chain
from base_models.bayesian_mf.effects import MAX_USER_NODES, plan_effects
from base_models.bayesian_mf.fold_in import fold_in
from base_models.bayesian_mf.neighbours import SIGNALS, describe_neighbours
from base_models.bayesian_mf.posterior import Posterior
from base_models.bayesian_mf.probit import binning_loss, find_edges
from base_models.core.arrays import Codes, Floats, Mask
from base_models.core.model import Cost, Forecast, Model
from base_models.core.ratings import Pairs, Ratings
from base_models.core.simd import padded
from base_models.core.threads import even_blocks, run_blocks

_MAX_WARM_UP = 20
_FEWEST_SWEEPS = 12
_SHARE_FOR_SWEEPS = 0.9  # Of a time limit. The rest is for averaging them.
_RATINGS_FOR_CUT_POINTS = 20
_MAX_BINNING_LOSS = 0.01


class BayesianMF(Model):
    """Hierarchical Bayesian matrix factorisation, averaged over Gibbs sweeps. It has nothing to tune.

        score = b_u + b_i + p_u . q_i + time effects,   with noise of precision a * a_u * a_i
        [p_u, b_u] ~ N(m + |N(u)|^-0.4 * sum of y_j over the items rated + attributes @ w, diagonal)

    Items mirror users, and every variance is sampled too. This is Salakhutdinov and Mnih's "Bayesian
    Probabilistic Matrix Factorization" (2008) with the implicit sets of SVD++ moved into the prior.

    Time effects are mean-reverting random walks, which last from seconds to months for a user, and about half
    the time span for an item. Far from any rating they fade to 0. An undated query gets their average over
    the user's and the item's ratings. A user or item with no rating gets the mean factors, or those that its
    attributes predict.

    A fit needs about 55 bytes a rating, and twice that where times are fine. Stored are the mean
    factors at twice the sampled rank, the time effects and 2 bytes a rating. `curve_` is single draws' RMSE.

    Args:
        n_factors: By default 14, or 30 for large, dense data. Time is spent on blocks of 16, two of which are
            biases.
        n_epochs: Gibbs sweeps. By default from 400 on small data to 30 on the largest. More never overfit.
        link: "linear", or "probit", which gives each user cut points between the rating levels. "auto" picks
            probit for a bounded scale and 20 ratings a user.
        use_time: Whether to fit the time effects.
        neighbour_weight: The weight of the user's mean residual on similar items. At 0, predicting is several
            times faster.
        time_limit: Seconds after which the sweeps stop, though not before about twelve. The fitted model has
            their number as `n_epochs` in its place.
        name, random_state: As in `Model`.
    """

    n_factors: PositiveInt | None = None
    n_epochs: PositiveInt | None = None
    link: Literal["auto", "linear", "probit"] = "auto"
    use_time: bool = True
    neighbour_weight: NonNegativeFloat = 1.0
    time_limit: PositiveFloat | None = None

    uses_attributes: ClassVar[bool] = True
    _per_user = ()

    def _fit(self, ratings: Ratings) -> None:
        self.posterior_ = self._sample(ratings)
        self.posterior_.residuals_ = self.posterior_.residuals(ratings, ratings)

    def _sample(self, ratings: Ratings) -> Posterior:
        started, (n_factors, n_epochs) = time.monotonic(), self.size(ratings)
        effects = plan_effects(ratings) if self.use_time else []
        chain = Chain(ratings, n_factors, self._edges(ratings), effects, self.random_state)
        n_dropped, curve = min(n_epochs // 4, _MAX_WARM_UP), []
        for epoch in range(n_epochs):
            spent = (time.monotonic() - started) / (self.time_limit or np.inf)
            spent = min(spent, epoch / _FEWEST_SWEEPS)
            if spent > _SHARE_FOR_SWEEPS and chain.n_kept:
                break
            warming_up = epoch < n_dropped and spent < _SHARE_FOR_SWEEPS / 3
            chain.sweep(epoch, warming_up)
            curve.append(chain.error())
            if not warming_up:
                chain.keep()
        self.curve_ = np.array(curve)
        if self.time_limit:
            self.n_epochs, self.time_limit = len(curve), None
        return chain.finish()

    def size(self, ratings: Ratings) -> tuple[int, int]:
        """The numbers of factors and of sweeps that a fit on `ratings` would use."""
        n_rated = int(np.count_nonzero(ratings.user_counts) + np.count_nonzero(ratings.item_counts))
        is_rich = len(ratings) >= max(250_000, 20 * n_rated)
        n_epochs = int(np.clip(200 * (1e6 / (len(ratings) + 10 * n_rated)) ** 0.4, 30, 400))
        return self.n_factors or (30 if is_rich else 14), self.n_epochs or n_epochs

    def abridged(self, share: float, ratings: Ratings) -> Self:
        n_epochs = self.size(ratings)[1]
        return self.unfitted(n_epochs=max(round(share * n_epochs), min(n_epochs, _FEWEST_SWEEPS)))

    def is_ordinal(self, ratings: Ratings) -> bool:
        """Whether a fit on `ratings` would use the probit link."""
        return len(self._edges(ratings)) > 0

    def _edges(self, ratings: Ratings) -> Floats:
        """The edges between the probit link's levels, or none for the linear link."""
        edges = find_edges(ratings.values)
        pays = (
            len(ratings) >= _RATINGS_FOR_CUT_POINTS * np.count_nonzero(ratings.user_counts)
            and binning_loss(ratings.values, edges) < _MAX_BINNING_LOSS
        )
        return edges if self.link == "probit" or (self.link == "auto" and pays) else edges[:0]

    def _predict(self, pairs: Pairs) -> Forecast:
        names = "latent", "spread", "time_effect", *(SIGNALS if self.neighbour_weight else ())
        columns = np.empty((1 + len(names), len(pairs)), np.float32)
        run_blocks(self._predict_block, even_blocks(len(pairs), 8192), pairs, columns)
        return Forecast(columns[0], signals=dict(zip(names, columns[1:], strict=True)))

    def _predict_block(self, start: int, stop: int, pairs: Pairs, columns: Floats) -> None:
        posterior, pairs, block = self.posterior_, pairs.take(slice(start, stop)), columns[:, start:stop]
        scores = posterior.score(pairs, self.history_)
        block[:4] = posterior.expected(pairs.users, scores), *scores
        if self.neighbour_weight:
            block[4:] = describe_neighbours(pairs, self.history_, posterior.residuals_, posterior.directions_)
            block[0] += self.neighbour_weight * posterior.missed_share_ * block[4]

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self.posterior_ = fold_in(self.posterior_, ratings, fresh, before)

    _update_users = _update

    def _keep_users(self, users: Codes, before: Ratings) -> None:
        self.posterior_ = self.posterior_.for_users(users, before)

    def factors(self) -> tuple[Floats, Floats]:
        return self.posterior_.linearised(self.history_)

    def cost(self, ratings: Ratings) -> Cost:
        n_factors, n_epochs = self.size(ratings)
        width, n_codes = padded(n_factors + 2), ratings.n_users + ratings.n_items
        row_seconds = (15 + 1.4 * width + 15 * (self.link != "linear")) * 1e-9
        memory = 16.0 * len(ratings) + 80.0 * width * n_codes
        if self.use_time and ratings.time_span:
            row_seconds += 25e-9
            memory += 20.0 * len(ratings) + 56.0 * min(2 * len(ratings) // 3, MAX_USER_NODES)
        return Cost((n_epochs + 8) * (row_seconds * len(ratings) + 4e-8 * width * n_codes + 2e-3), memory)

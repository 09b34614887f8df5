"""The base of every model that predicts mean + b_u + b_i + p_u . q_i."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from base_models.core.arrays import Floats, Longs, Mask
from base_models.core.model import Model
from base_models.core.products import paired_products
from base_models.core.ratings import Pairs, Ratings
from base_models.core.simd import zero_rows
from base_models.core.threads import even_blocks, run_blocks
from base_models.factors.ridge import Penalty, Side, factor_size, solve_rows

_BIAS_PENALTY = 3.0
# A row's penalty grows as this power of its count: 0 would overfit busy rows, and 1 underfit them.
_PENALTY_GROWTH = 0.65
_FOLD_IN_STEPS = 4


class FactorModel(Model, kind="_FactorModel"):
    """Prediction, regularisation and fold-in. A subclass learns the arrays that `_start` makes."""

    n_factors: PositiveInt = 64
    reg: PositiveFloat | None = None

    _per_user: ClassVar[tuple[str, ...]] = "user_factors_", "user_bias_"
    _noise_share: ClassVar[float]
    """The default `reg`, as a share of the one that would just stop noise from growing a factor."""
    _start_length: ClassVar[float]
    """The length of a row of factors before training."""

    def _start(self, ratings: Ratings, rng: np.random.Generator) -> None:
        """Set small random factors and zero biases. Padding and rows with no rating are zero for good."""
        self.mean_ = float(ratings.values.mean(dtype=np.float64))
        self.mean_counts_ = _mean_count(ratings.user_counts), _mean_count(ratings.item_counts)
        # With few ratings a row, the errors on fitted rows understate the noise.
        self.noise_level_ = self._noise_level(ratings) * (1 + FactorModel._noise_level(self, ratings) ** 2)
        self._adapt_reg(noise=1.0)
        self.user_factors_ = self._random_factors(ratings.user_counts, rng)
        self.item_factors_ = self._random_factors(ratings.item_counts, rng)
        self.user_bias_ = np.zeros(ratings.n_users, np.float32)
        self.item_bias_ = np.zeros(ratings.n_items, np.float32)

    def _noise_level(self, ratings: Ratings) -> float:
        """About the top singular value of unit noise on these ratings, in the units of `reg`."""
        return float(sum(count**-0.5 for count in self.mean_counts_))

    def _adapt_reg(self, noise: float) -> None:
        """Keep the default in proportion to the noise, so that clean data is shrunk less."""
        default = self._noise_share * self.noise_level_ * max(float(noise), 0.1)
        self.reg_ = default if self.reg is None else self.reg

    def _random_factors(self, counts: Longs, rng: np.random.Generator) -> Floats:
        factors = zero_rows(len(counts), self.n_factors)
        rng.random(dtype=np.float32, out=factors)
        factors -= 0.5
        factors *= np.float32(self._start_length * np.sqrt(12 / self.n_factors)) * (counts > 0)[:, None]
        factors[:, self.n_factors :] = 0
        return factors

    def _sides(self) -> tuple[Side, Side]:
        return Side(self.user_factors_, self.user_bias_), Side(self.item_factors_, self.item_bias_)

    def _penalties(self, ratings: Ratings) -> list[Penalty]:
        """The users' and the items' penalties at `reg` = 1."""
        return list(map(count_penalty, _counts(ratings), self.mean_counts_))

    def _predict(self, pairs: Pairs) -> Floats:
        def predict(start: int, stop: int) -> None:
            users, items = pairs.users[start:stop], pairs.items[start:stop]
            products = paired_products(self.user_factors_, users, self.item_factors_, items)
            biases = np.float64(self.mean_) + self.user_bias_.take(users) + self.item_bias_.take(items)
            predictions[start:stop] = biases + products

        predictions = np.empty(len(pairs), np.float32)
        run_blocks(predict, even_blocks(len(pairs)))
        return predictions

    def factors(self) -> tuple[Floats, Floats]:
        users, items = self.user_bias_ + np.float32(self.mean_), self.item_bias_
        return (
            np.column_stack([self.user_factors_[:, : self.n_factors], users, np.ones_like(users)]),
            np.column_stack([self.item_factors_[:, : self.n_factors], np.ones_like(items), items]),
        )

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        """The side that has more to learn goes first."""
        added = ratings.subset(fresh)
        pairs = zip(_counts(added), _counts(ratings), strict=True)
        user_novelty, item_novelty = ((new / (1 + total - new)).sum() for new, total in pairs)
        self._grow_items(ratings, before)
        self._grow_users(ratings, before)
        self._fold_in(ratings, added, (0, 1) if user_novelty >= item_novelty else (1, 0))

    def _update_users(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self._grow_users(ratings, before)
        self._fold_in(ratings, ratings.subset(fresh), (0,))

    def _grow_users(self, ratings: Ratings, before: Ratings) -> None:
        """Replace the users' arrays by copies with a row for every code."""
        for name in self._per_user:
            setattr(self, name, grown(getattr(self, name), ratings.n_users))

    def _grow_items(self, ratings: Ratings, before: Ratings) -> None:
        self.item_factors_ = grown(self.item_factors_, ratings.n_items)
        self.item_bias_ = grown(self.item_bias_, ratings.n_items)

    def _fold_in(self, ratings: Ratings, added: Ratings, order: tuple[int, ...]) -> None:
        """Regress the errors on `added` of each side in `order` on the other side, reading no older rating.

        A row's older ratings act as a further penalty on its move, so a newcomer gets the plain ridge
        solution and a well-known row barely moves.
        """
        sides, penalties, counts = self._sides(), self._penalties(ratings), _counts(ratings)
        for side in order:
            own, other = sides[side], sides[1 - side]
            old = (counts[side] - _counts(added)[side]).astype(np.float32)
            errors = added.with_values(added.values - self._predict(added.pairs))
            penalty = penalties[side].scaled(self.reg_)
            evidence = _evidence(other.factors, counts[1 - side]) if old.any() else 0.0
            move = Side(zero_rows(*own.factors.shape), np.zeros_like(own.bias))
            solve_rows(
                errors.by_item if side else errors.by_user,
                move,
                Side(other.factors, np.zeros_like(other.bias)),
                Penalty(penalty.factors + evidence * old, penalty.bias + old),
                _FOLD_IN_STEPS,
                unit=factor_size(other.factors[:: len(other.factors) // 256 + 1]),
            )
            own.factors[:] += move.factors
            own.bias[:] += move.bias

    def _factor_bytes(self, n_rows: int) -> float:
        """The memory of so many rows of factors, with their biases and steps."""
        return (4.0 * self.n_factors + 100) * n_rows


def count_penalty(counts: Longs, mean_count: float) -> Penalty:
    """The penalty at `reg` = 1 on rows with so many ratings."""
    return Penalty(
        (mean_count * (np.maximum(counts, 1) / mean_count) ** _PENALTY_GROWTH).astype(np.float32),
        np.full(len(counts), _BIAS_PENALTY, np.float32),
    )


def grown(array: Floats, n_rows: int) -> Floats:
    """A copy with rows of zeros added."""
    return np.concatenate([array, np.zeros((n_rows - len(array), *array.shape[1:]), array.dtype)])


def _counts(ratings: Ratings) -> tuple[Longs, Longs]:
    return ratings.user_counts, ratings.item_counts


def _mean_count(counts: Longs) -> float:
    return max(int(counts.sum()), 1) / max(int(np.count_nonzero(counts)), 1)


def _evidence(factors: Floats, counts: Longs) -> float:
    """The precision that one rating of a typical row of `factors` lends along the directions that matter."""
    weighted = factors * np.sqrt(counts, dtype=np.float32)[:, None]
    gram = (weighted.T @ weighted).astype(np.float64)
    return float(np.square(gram).sum() / max(np.trace(gram) * counts.sum(), 1e-9))

"""The base of every model that predicts mean + b_u + b_i + p_u . q_i."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from base_models.arrays import Codes, Floats, Longs, Mask
from base_models.compiled import kernel
from base_models.factorisation.lanes import dot, zero_rows
from base_models.factorisation.ridge import Penalty, Side, solve_rows
from base_models.model import Model
from base_models.ratings import Pairs, Ratings
from base_models.threads import even_blocks, run_blocks

T = dict(c=0.43, alpha=0.7, bias=3.0, init=0.012, fold=1.0)


class FactorModel(Model, kind="_FactorModel"):
    """Prediction, regularisation and fold-in. A subclass learns the arrays that `_start` makes."""

    n_factors: PositiveInt = 64
    reg: PositiveFloat | None = None

    def _start(self, ratings: Ratings, rng: np.random.Generator) -> None:
        """Set small random factors and zero biases. Rows with no rating, and padding, are zero for good."""
        self.mean_ = float(ratings.values.mean(dtype=np.float64))
        self.typical_counts_ = _typical(ratings.user_counts), _typical(ratings.item_counts)
        self._adapt(1.0)
        self.user_factors_ = self._random_factors(ratings.user_counts, rng)
        self.item_factors_ = self._random_factors(ratings.item_counts, rng)
        self.user_bias_ = np.zeros(ratings.n_users, np.float32)
        self.item_bias_ = np.zeros(ratings.n_items, np.float32)

    def _adapt(self, rmse: float) -> None:
        """Unless `reg` is given, keep it a fixed share of the strength that would stop noise growing a factor.

        That strength is the top singular value of the noise, which follows from its size and the counts.
        """
        by_counts = sum(typical**-0.5 for typical in self.typical_counts_)
        self.reg_ = T["c"] * by_counts * max(rmse, 0.1) if self.reg is None else self.reg

    def _random_factors(self, counts: Longs, rng: np.random.Generator) -> Floats:
        factors = zero_rows(len(counts), self.n_factors)
        rng.random(dtype=np.float32, out=factors)
        factors -= 0.5
        factors *= np.float32(3.46 * T["init"] * 8 / np.sqrt(self.n_factors)) * (counts > 0)[:, None]
        factors[:, self.n_factors :] = 0
        return factors

    def _sides(self) -> tuple[Side, Side]:
        return Side(self.user_factors_, self.user_bias_), Side(self.item_factors_, self.item_bias_)

    def _penalties(self, ratings: Ratings) -> list[Penalty]:
        """For users and items, per unit of `reg`. A row with the mean count pays 1 a rating, busier ones less."""
        return [
            Penalty(
                (typical * (np.maximum(counts, 1) / typical) ** T["alpha"]).astype(np.float32),
                np.full(len(counts), T["bias"], np.float32),
            )
            for counts, typical in zip(_counts(ratings), self.typical_counts_, strict=True)
        ]

    def _predict(self, pairs: Pairs) -> Floats:
        predictions = np.empty(len(pairs), np.float32)
        users, items = self._sides()
        blocks = even_blocks(len(pairs))
        run_blocks(_predict, blocks, pairs.users, pairs.items, *users, *items, self.mean_, predictions)
        return predictions

    def factors(self) -> tuple[Floats, Floats]:
        users, items = self.user_bias_ + np.float32(self.mean_), self.item_bias_
        return (
            np.column_stack([self.user_factors_[:, : self.n_factors], users, np.ones_like(users)]),
            np.column_stack([self.item_factors_[:, : self.n_factors], np.ones_like(items), items]),
        )

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self._grow(ratings, before)
        self._fold_in(ratings, ratings.subset(fresh))

    def _grow(self, ratings: Ratings, before: Ratings) -> None:
        """Replace the learned arrays by copies with a row for every code."""
        self.user_factors_ = grown(self.user_factors_, ratings.n_users)
        self.item_factors_ = grown(self.item_factors_, ratings.n_items)
        self.user_bias_ = grown(self.user_bias_, ratings.n_users)
        self.item_bias_ = grown(self.item_bias_, ratings.n_items)

    def _fold_in(self, ratings: Ratings, news: Ratings) -> None:
        """Regress the errors on `news` on the other side, reading no older rating.

        A row's older ratings act as a further penalty on its move, so a newcomer gets the plain ridge
        solution and a well-known row barely stirs. The side with more newcomers goes first.
        """
        sides, penalties = self._sides(), self._penalties(ratings)
        old = [total - new for total, new in zip(_counts(ratings), _counts(news), strict=True)]
        novelty = [(new / (1 + known)).sum() for new, known in zip(_counts(news), old, strict=True)]
        for side in (0, 1) if novelty[0] >= novelty[1] else (1, 0):
            own, other = sides[side], sides[1 - side]
            errors = news.with_values(news.values - self._predict(news.pairs))
            groups = errors.by_item if side else errors.by_user
            # What one rating tells of a factor: the other side's mean square, weighted by where it lies.
            gram = other.factors.T @ (other.factors * old[1 - side].astype(np.float32)[:, None])
            evidence = T["fold"] * np.square(gram).sum() / max(np.trace(gram) * old[side].sum(), 1e-9)
            penalty = Penalty(
                (self.reg_ * penalties[side].factors + evidence * old[side]).astype(np.float32),
                (penalties[side].bias + old[side]).astype(np.float32),
            )
            move = Side(zero_rows(*own.factors.shape), np.zeros_like(own.bias))
            solve_rows(groups, move, other._replace(bias=np.zeros_like(other.bias)), penalty, n_steps=5)
            own.factors[:] += move.factors
            own.bias[:] += move.bias


def grown(array: Floats, n_rows: int) -> Floats:
    """A copy with rows of zeros added."""
    return np.concatenate([array, np.zeros((n_rows - len(array), *array.shape[1:]), array.dtype)])


def _counts(ratings: Ratings) -> tuple[Longs, Longs]:
    return ratings.user_counts, ratings.item_counts


def _typical(counts: Longs) -> float:
    return float(max(counts.sum(), 1) / max(np.count_nonzero(counts), 1))


@kernel
def _predict(
    start: int,
    stop: int,
    users: Codes,
    items: Codes,
    user_factors: Floats,
    user_bias: Floats,
    item_factors: Floats,
    item_bias: Floats,
    mean: float,
    predictions: Floats,
) -> None:
    for row in range(start, stop):
        user, item = users[row], items[row]
        predictions[row] = (
            mean + user_bias[user] + item_bias[item] + dot(user_factors, user, item_factors, item)
        )

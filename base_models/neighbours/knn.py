"""Item and user neighbourhoods: a baseline plus the weighted mean of the nearest residuals."""

from typing import Annotated, ClassVar, Literal

import numpy as np
import scipy
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from base_models.baselines.baseline import Baseline
from base_models.core.arrays import Codes, Floats, Longs, Mask
from base_models.core.compiled import exact_kernel, kernel
from base_models.core.model import Cost, Forecast, Model
from base_models.core.ratings import DAY, Groups, Pairs, Ratings
from base_models.core.sparse import Sparse, SparseParts
from base_models.core.threads import even_blocks, run_blocks
from base_models.neighbours.nearest import Lists, Nearest, TimeDecay, find_nearest
from base_models.neighbours.similarity import SIMILARITY_OF_LEVEL, link_counts, neighbor_lists

Similarity = Literal["agreement", "cosine", "pearson", "shrunk_pearson"]

_MOST_LINKS = 40_000_000  # Five bytes each.
_STALE_SHARE = 0.2
_SAME_ROWS = np.empty(0, np.int32)


class ItemKNN(Model):
    """b_ui + sum of w_j z_uj / (reg + sum of w_j), over the `n_neighbors` items of u with the largest w_j.

    z is the residual of a `Baseline`, and w_j is the similarity of i and j raised to `power` (Koren,
    "Factorization Meets the Neighborhood", 2008). Items need two common users to be similar.

    - `cosine`: of the two items' residuals, a missing one counting as 0.
    - `agreement`: that cosine of tanh(1.5 z) + 0.15, which mutes outliers and credits sharing users at all.
    - `pearson`: the cosine over their n common users alone.
    - `shrunk_pearson`: that times (n - 1) / (n - 1 + shrinkage).

    Time decay multiplies w_j by 1 + time_boost * mean of 1 / (1 + dt / scale) over `time_scales`, where dt is
    the seconds between the query and the rating. It fades to 1 for remote or missing dates.

    A pair with no neighbour, which includes any unseen user or item, gets b_ui. Each item stores at most
    `max_links` similarities of five bytes, and fewer where all would pass 200 MB.

    Args:
        similarity: One of the four above.
        n_neighbors: The most neighbours that a prediction uses.
        shrinkage: For `shrunk_pearson`, about the number of common users that halves a similarity.
        power: The exponent of the similarity. Higher favours the nearest neighbours.
        reg: Added to the sum of the weights, so that weak neighbours stay near the baseline.
        time_boost: The extra weight of a rating made at the time of the query. 0 turns time decay off.
        time_scales: The gaps, in seconds, at which each part of that extra weight has halved.
        max_links: The most similarities stored for each item.
        name, random_state: As in `Model`.
    """

    similarity: Similarity = "agreement"
    n_neighbors: PositiveInt = 20
    shrinkage: NonNegativeFloat = 150.0
    power: PositiveFloat = 2.0
    reg: NonNegativeFloat = 0.03
    time_boost: NonNegativeFloat = 4.0
    time_scales: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (1.0, 300.0, 30.0 * DAY)
    max_links: PositiveInt = 256

    compares_users: ClassVar[bool] = False
    _per_user = ()
    _sparse_parts = ("lists_",)

    def _fit(self, ratings: Ratings) -> None:
        self.baseline_ = Baseline().fit(ratings)
        self.lists_ = SparseParts.of(self._neighbor_lists(np.arange(len(self._counts(ratings)[0]))))

    def _update(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        """Fresh ratings serve as neighbours at once. Only lists that rest largely on them are rebuilt."""
        self.baseline_ = self.baseline_.update(ratings, fresh)
        counts, old = self._counts(ratings)[0], self.lists_
        fresh_codes = (ratings.users if self.compares_users else ratings.items)[fresh]
        stale = np.bincount(fresh_codes, minlength=len(counts)) > _STALE_SHARE * counts
        stale[old.shape[0] :] = True
        if stale.any():
            rows = np.where(stale, old.shape[0] + np.cumsum(stale) - 1, np.arange(len(counts)))
            widened = old._replace(shape=(old.shape[0], len(counts))).matrix()
            parts = widened, self._neighbor_lists(np.flatnonzero(stale))
            self.lists_ = SparseParts.of(scipy.sparse.vstack(parts, format="csr")[rows])

    def _update_users(self, ratings: Ratings, fresh: Mask, before: Ratings) -> None:
        self.baseline_ = self.baseline_.update(ratings, fresh)

    def _predict(self, pairs: Pairs) -> Forecast:
        return self._correct(self.baseline_._predict(pairs), pairs)

    def cost(self, ratings: Ratings) -> Cost:
        compared, linking = self._counts(ratings)
        links = link_counts(linking)
        products = float(links @ linking)
        met = min(products, float(len(compared)) ** 2)
        stored = min(met, len(compared) * self._width(len(compared)))
        seconds = 1.5e-9 * products + 8e-9 * met + 4e-8 * len(ratings)
        return Cost(seconds, 4.0 * len(ratings) + 8.0 * int(links.sum()) + 10.0 * stored)

    def _counts(self, ratings: Ratings) -> tuple[Longs, Longs]:
        """The counts of the side that is compared, and of the side that links it."""
        counts = ratings.item_counts, ratings.user_counts
        return counts[::-1] if self.compares_users else counts

    def _width(self, n_compared: int) -> int:
        return max(1, min(self.max_links, n_compared, _MOST_LINKS // n_compared))

    def _biases(self) -> tuple[Floats, Floats]:
        """The baseline's biases of the side that is compared, and of the side that links it."""
        biases = self.baseline_.item_bias_, self.baseline_.user_bias_
        return biases[::-1] if self.compares_users else biases

    def _neighbor_lists(self, codes: Longs) -> Sparse:
        (counts, linking_counts), (bias, linking_bias) = self._counts(self.history_), self._biases()
        starts, others, values = self.history_.by_user if self.compares_users else self.history_.by_item
        residuals = values - np.repeat(bias + np.float32(self.baseline_.mean_), counts)
        residuals -= linking_bias[others]
        if self.similarity == "agreement":
            residuals *= np.float32(1.5)
            np.tanh(residuals, out=residuals)
            residuals += np.float32(0.15)
        return neighbor_lists(
            Groups(starts, others, residuals),
            linking_counts,
            codes,
            self._width(len(counts)),
            common_norms=self.similarity in ("pearson", "shrunk_pearson"),
            shrinkage=self.shrinkage if self.similarity == "shrunk_pearson" else 0.0,
        )

    def _correct(self, values: Floats, pairs: Pairs) -> Forecast:
        """Add to `values` what the neighbours say."""
        owners, targets = (pairs.items, pairs.users) if self.compares_users else (pairs.users, pairs.items)
        groups = self.history_.by_item if self.compares_users else self.history_.by_user
        weights = SIMILARITY_OF_LEVEL ** np.float32(self.power)
        lists = Lists(self.lists_.indptr, self.lists_.indices, self.lists_.data, weights)
        time_rows = self.history_.item_order if self.compares_users and self.time_boost else _SAME_ROWS
        rates = np.reciprocal(self.time_scales, dtype=np.float32)
        decay = TimeDecay(self.history_.times, time_rows, rates, self.time_boost)
        order, k = np.argsort(owners, kind="stable"), min(self.n_neighbors, self.max_links)
        results = np.empty((4, len(pairs)), np.float32)

        def answer(start: int, stop: int) -> None:
            rows = order[start:stop]
            own, times = owners[rows], pairs.times[rows]
            nearest = find_nearest(own, targets[rows], times, groups, lists, decay, k)
            found = self._interpolate(nearest, self._residuals(own, groups, nearest), times, decay)
            for result, values in zip(results, found, strict=True):
                result[rows] = values

        run_blocks(answer, even_blocks(len(pairs), 2048))
        correction, weight, spread, best = results
        signals = {"weight": weight, "spread": spread, "best_similarity": best}
        return Forecast(values + correction, best > 0, signals)

    def _residuals(self, owners: Codes, groups: Groups, nearest: Nearest) -> Floats:
        bias, owner_bias = self._biases()
        offsets = owner_bias.take(owners) + np.float32(self.baseline_.mean_)
        residuals = np.empty(nearest.items.shape, np.float32)
        _subtract_biases(groups.values, nearest.entries, bias, nearest.items, offsets, residuals)
        return residuals

    def _interpolate(self, nearest: Nearest, residuals: Floats, times: Longs, decay: TimeDecay) -> Floats:
        return summarise(nearest, residuals, self.reg)


class UserKNN(ItemKNN):
    """`ItemKNN` with the sides exchanged: the neighbours are the most similar users who rated the item.

    Where comparing all users would cost too much, only each item's most active users serve as neighbours.

    Args:
        similarity, n_neighbors, shrinkage, power, reg, time_boost, time_scales, max_links: As in `ItemKNN`.
        name, random_state: As in `Model`.
    """

    similarity: Similarity = "shrunk_pearson"
    n_neighbors: PositiveInt = 50
    power: PositiveFloat = 1.5
    time_boost: NonNegativeFloat = 0.0
    max_links: PositiveInt = 1024

    compares_users: ClassVar[bool] = True

    @property
    def updates_users_alone(self) -> bool:
        return False

    def _keep_users(self, users: Codes, before: Ratings) -> None:
        self.lists_ = SparseParts.of(self.lists_.matrix()[users][:, users])


@exact_kernel
def _subtract_biases(
    values: Floats, entries: Codes, bias: Floats, codes: Codes, offsets: Floats, out: Floats
) -> None:
    for query in range(len(out)):
        for n in range(out.shape[1]):
            value, own_bias = values[np.uint32(entries[query, n])], bias[np.uint32(codes[query, n])]
            out[query, n] = value - own_bias - offsets[query]


def summarise(nearest: Nearest, residuals: Floats, reg: float) -> Floats:
    """Four rows: the damped mean residual, the weight sum, the residuals' spread, and the best similarity."""
    results = np.zeros((4, len(nearest.counts)), np.float32)
    _summarise(nearest.counts, nearest.weights, residuals, reg, results)
    results[3] = SIMILARITY_OF_LEVEL.take(nearest.levels[:, 0]) * (results[1] > 0)
    return results


@kernel
def _summarise(counts: Codes, weights: Floats, residuals: Floats, reg: float, results: Floats) -> None:
    for query in range(len(counts)):
        total = first = second = 0.0
        for n in range(counts[query]):
            weight, value = weights[query, n], residuals[query, n]
            total, first, second = total + weight, first + weight * value, second + weight * value * value
        if total > 0:
            results[0, query], results[1, query] = first / (total + reg), total
            results[2, query] = np.sqrt(max(second / total - (first / total) ** 2, 0.0))

"""The prior of one side's vectors: a regression on whom each was paired with, and on attributes."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from base_models.bayesian_mf.factors import RELAXATION, Layout, Vectors
from base_models.bayesian_mf.normal import gaussian, new_seed
from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import allocating_kernel
from base_models.core.ratings import Ratings
from base_models.core.simd import RUN, load, load_run, store, zero_rows, zero_run, zeros

SET_BLOCKS = 1, 3
"""The blocks of `Features.of` that have a column for each code of the other side."""

_SET_POWER = 0.4
_MEAN_PRECISION = 10.0
# Precisions have Gamma priors around these, times the root of the number of factors, so that the prior
# variance of a score is the same for any number.
_DEVIATION_PRECISION = 4.3
_LOADING_PRECISION = 28.0
_HYPER_SHAPE = 20.0


class Features(NamedTuple):
    """A sparse matrix by columns. An entry is its member's scale, times its value if there are values."""

    starts: Longs
    members: Codes
    values: Floats
    scales: Floats

    @classmethod
    def of(cls, ratings: Ratings, side: int) -> list[Self]:
        """A constant, the rated sets, the attributes and any unrated sets, of users (side 0) or items (1)."""
        layouts, attributes = Layout.both(ratings), (ratings.user_features, ratings.item_features)[side]
        counts, other = layouts[side].counts, layouts[1 - side]
        rated, none = (counts > 0).astype(np.float32), np.empty(0, np.float32)
        set_scales = (rated / np.maximum(counts, 1) ** _SET_POWER).astype(np.float32)
        table = scipy.sparse.csc_array(
            (len(counts), 0) if attributes is None else attributes, dtype=np.float32
        )
        blocks = [
            cls(np.array([0, len(counts)]), np.arange(len(counts), dtype=np.int32), none, rated),
            cls(other.starts, other.others, none, set_scales),
            cls(table.indptr.astype(np.int64), table.indices.astype(np.int32), table.data, rated),
        ]
        if ratings.unrated is not None:
            seen = scipy.sparse.csc_array(ratings.unrated.T if side else ratings.unrated)
            sizes = np.maximum(np.bincount(seen.indices, minlength=len(counts)), 1)
            scales = (rated / sizes**_SET_POWER).astype(np.float32)
            blocks.append(cls(seen.indptr.astype(np.int64), seen.indices.astype(np.int32), none, scales))
        return blocks

    def times(self, loadings: Floats) -> Floats:
        """The matrix product. Columns beyond the rows of `loadings` count for nothing."""
        starts = self.starts[: len(loadings) + 1]
        values = self.values[: starts[-1]] if len(self.values) else np.ones(starts[-1], np.float32)
        shape = len(self.scales), len(starts) - 1
        matrix = scipy.sparse.csc_array(
            (values, self.members[: starts[-1]], starts.astype(np.int32)), shape=shape
        )
        return np.asarray(matrix @ loadings[: shape[1]] * self.scales[:, None])


class Prior:
    """vector ~ N(sum of features @ loadings, 1 / precisions), with a normal prior on each block of loadings.

    Columns that are not `free` have precision 0.
    """

    def __init__(self, features: list[Features], free: Floats, rng: np.random.Generator) -> None:
        self.features, self.free, self.rng = features, free, rng
        self.scale = float(np.sqrt(free.sum()))
        self.precisions = _DEVIATION_PRECISION * self.scale * free
        self.loadings = [zero_rows(len(block.starts) - 1, len(free)) for block in features]
        self.loading_precisions = np.full(
            (len(features), len(free)), _LOADING_PRECISION * self.scale, np.float32
        )
        self.loading_precisions[0] = _MEAN_PRECISION

    def draw(self, vectors: Vectors, overshoot: float) -> None:
        """Redraw the prior given the vectors. An `overshoot` above 0 makes precisions converge sooner."""
        for number, (block, loadings) in enumerate(zip(self.features, self.loadings, strict=True)):
            own, seed = self.loading_precisions[number], new_seed(self.rng)
            used = _draw_loadings(
                *block, vectors.deviations, self.precisions, loadings, own, RELAXATION, seed
            )
            if number and used:
                own[:] = self._precisions(own, loadings, used, _LOADING_PRECISION, overshoot)
        rated = int(vectors.active.sum())
        drawn = self._precisions(self.precisions, vectors.deviations, rated, _DEVIATION_PRECISION, overshoot)
        self.precisions = drawn * self.free

    def _precisions(self, old: Floats, values: Floats, count: int, usual: float, overshoot: float) -> Floats:
        rates = _HYPER_SHAPE / (usual * self.scale) + np.einsum("ij,ij->j", values, values) / 2
        drawn = self.rng.standard_gamma(_HYPER_SHAPE + count / 2, len(rates)) / rates
        if count > 200:  # With fewer values, overshooting would mostly amplify noise.
            drawn /= np.clip(old / drawn, 0.7, 1.4) ** overshoot
        return np.asarray(drawn, np.float32)


@allocating_kernel
def _draw_loadings(
    starts: Longs,
    members: Codes,
    values: Floats,
    scales: Floats,
    deviations: Floats,
    precisions: Floats,
    loadings: Floats,
    loading_precisions: Floats,
    relaxation: float,
    seed: int,
) -> int:
    """Draw each feature's loadings in turn and correct `deviations`. Return how many features are in use."""
    width = deviations.shape[1]
    step, entries = np.empty((1, width), np.float32), np.empty(len(scales), np.float32)
    jitter = np.float32(np.sqrt(1 - relaxation**2))
    used, last = 0, width - width % RUN  # Columns go a run at a time, which may leave one vector.
    for feature in range(len(loadings)):
        first, count = np.uint64(starts[feature]), np.uint64(starts[feature + 1] - starts[feature])
        mass = np.float32(0)
        for j in range(count):
            scale = scales[np.uint32(members[first + j])]
            entries[j] = scale * values[first + j] if len(values) else scale
            mass += entries[j] * entries[j]
        if mass == 0:
            continue
        used += 1
        for k in range(0, last, RUN):
            run = zero_run()
            for j in range(count):
                run += entries[j] * load_run(deviations, members[first + j], k)
            store(step, 0, k, run)
        if last < width:
            rest = zeros()
            for j in range(count):
                rest += entries[j] * load(deviations, members[first + j], last)
            store(step, 0, last, rest)
        for k in range(width):
            spread = np.float32(1) / (loading_precisions[k] + precisions[k] * mass)
            pull = precisions[k] * step[0, k] - loading_precisions[k] * loadings[feature, k]
            noise = jitter * np.sqrt(spread) * gaussian(seed + feature * width + k)
            step[0, k] = np.float32(1 + relaxation) * pull * spread + noise if precisions[k] else 0
            loadings[feature, k] += step[0, k]
        for k in range(0, last, RUN):
            run = load_run(step, 0, k)
            for j in range(count):
                member = members[first + j]
                store(deviations, member, k, load_run(deviations, member, k) - entries[j] * run)
        if last < width:
            rest = load(step, 0, last)
            for j in range(count):
                member = members[first + j]
                store(deviations, member, last, load(deviations, member, last) - entries[j] * rest)
    return used

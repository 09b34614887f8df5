"""The prior of one side's vectors: a regression on whom they are paired with and on their attributes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from base_models.arrays import Codes, Floats, Longs
from base_models.bayesian_mf.normal import gaussian, new_seed
from base_models.bayesian_mf.tune import T
from base_models.compiled import kernel
from base_models.ratings import Groups


class Features(NamedTuple):
    """A sparse matrix by columns. An entry is its member's scale, times its value if there are values."""

    starts: Longs
    members: Codes
    values: Floats
    scales: Floats

    @classmethod
    def implicit(cls, by_other: Groups, counts: Longs) -> "Features":
        scales = (np.maximum(counts, 1) ** -T.get("ipow", 0.5)).astype(np.float32)
        return cls(by_other.starts, by_other.others, np.empty(0, np.float32), scales)

    @classmethod
    def of(cls, matrix: csr_array) -> "Features":
        columns = matrix.tocsc()
        return cls(
            columns.indptr.astype(np.int64),
            columns.indices.astype(np.int32),
            columns.data.astype(np.float32),
            np.ones(matrix.shape[0], np.float32),
        )


class Prior:
    """vector ~ N(mean + features @ loadings, 1 / (precisions * tightness)), for the `free` columns."""

    def __init__(
        self, features: list[Features], rated: np.ndarray, free: np.ndarray, rng: np.random.Generator
    ):
        self.features, self.free, self.rng, self.rated = features, free, rng, rated
        self.n_rated = int(rated.sum())
        self.mean = np.zeros(len(free), np.float32)
        self.precisions = np.float32(T.get("lam0", 10)) * free
        self.tightness = rated.astype(np.float32)
        self.loadings = [np.zeros((len(block.starts) - 1, len(free)), np.float32) for block in features]
        self.loading_precisions = [np.full(len(free), T.get("lamy0", 100), np.float32) for _ in features]

    def draw(self, deviations: Floats) -> None:
        """Redraw everything given the vectors, keeping their `deviations` from the prior mean current."""
        rng = self.rng
        for block, loadings, precisions in zip(
            self.features, self.loadings, self.loading_precisions, strict=True
        ):
            before = deviations.copy()
            used = _draw_loadings(
                *block,
                self.tightness,
                deviations,
                self.precisions,
                loadings,
                precisions,
                T.get("yrelax", 0.0),
                new_seed(rng),
            )
            precisions[:] = self._precisions(
                used, np.einsum("ij,ij->j", loadings, loadings), T.get("yrate", 0.5)
            )
        total = self.tightness.sum() + 1
        shift = (self.tightness @ deviations - self.mean) / total
        shift += rng.standard_normal(len(shift)) / np.sqrt(total * np.maximum(self.precisions, 1e-6))
        shift *= self.free
        self.mean += shift
        deviations -= shift
        squares = np.square(deviations)
        self.precisions = (
            self._precisions(self.n_rated, self.tightness @ squares, T.get("rate", 0.5)) * self.free
        )
        if nu := T.get("tight", 0):
            draws = rng.standard_gamma(nu + self.free.sum() / 2, len(squares)) / (
                nu + squares @ self.precisions / 2
            )
            self.tightness = (draws * self.rated).astype(np.float32)

    def _precisions(self, count: int, squares: Floats, rate: float) -> Floats:
        return (self.rng.standard_gamma(0.5 + count / 2, len(squares)) / (rate + squares / 2)).astype(
            np.float32
        )


@kernel
def _draw_loadings(
    starts: Longs,
    members: Codes,
    values: Floats,
    scales: Floats,
    tightness: Floats,
    deviations: Floats,
    precisions: Floats,
    loadings: Floats,
    loading_precisions: Floats,
    relaxation: float,
    seed: int,
) -> int:
    """Draw each feature's loadings in turn, and return the number of features in use."""
    width = deviations.shape[1]
    step = np.empty(width, np.float32)
    jitter = np.float32(np.sqrt(1 - relaxation**2))
    used = 0
    for feature in range(len(loadings)):
        mass = np.float32(0)
        for k in range(width):
            step[k] = 0
        for entry in range(starts[feature], starts[feature + 1]):
            member = np.uint32(members[entry])
            x = scales[member] * values[entry] if len(values) else scales[member]
            weighted = x * tightness[member]
            mass += x * weighted
            for k in range(width):
                step[k] += weighted * deviations[member, k]
        if mass == 0:
            continue
        used += 1
        for k in range(width):
            spread = np.float32(1) / (loading_precisions[k] + precisions[k] * mass)
            pull = precisions[k] * step[k] - loading_precisions[k] * loadings[feature, k]
            noise = jitter * np.sqrt(spread) * gaussian(seed + feature * width + k)
            step[k] = np.float32(1 + relaxation) * pull * spread + noise if precisions[k] else 0
            loadings[feature, k] += step[k]
        for entry in range(starts[feature], starts[feature + 1]):
            member = np.uint32(members[entry])
            x = scales[member] * values[entry] if len(values) else scales[member]
            for k in range(width):
                deviations[member, k] -= x * step[k]
    return used

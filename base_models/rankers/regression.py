"""Ridge regression of every item on the other items, in dense matrices of a bounded size."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.sparse import csr_array

from base_models.core.arrays import Codes, Floats, Mask
from base_models.core.products import product
from base_models.core.threads import parallel_map

CLUSTER_ITEMS = 128
CLUSTER_INPUTS = 1024
KEPT_WEIGHTS = 300


def regress(inputs: csr_array, targets: csr_array, penalties: Floats, max_items: int) -> csr_array | Floats:
    """W with a zero diagonal, minimising |targets - inputs W|^2 + sum_i penalties[i] |W[i]|^2.

    Both matrices have a column for each item. Up to `max_items` of them, W is exact and dense. Past that it
    is sparse: each cluster of related items is regressed on the inputs that most often occur with it, and
    each item keeps its largest weights (after Steck, "Markov Random Fields for Collaborative Filtering",
    2019).
    """
    n_items = inputs.shape[1]
    by_input = inputs.T.tocsr()
    by_target = by_input if targets is inputs else targets.T.tocsr()
    if n_items <= max_items:
        cross = None if targets is inputs else product(by_target, inputs)
        return np.ascontiguousarray(_solve(product(by_input, inputs), cross, penalties, n_items).T)

    def regress_cluster(cluster: tuple[Codes, Codes]) -> tuple[Floats, Codes, Codes]:
        members, sources = cluster
        own = inputs[:, sources]
        cross = None if targets is inputs else product(by_target[members], own)
        weights = _solve(product(by_input[sources], own), cross, penalties[sources], len(members))
        sizes, places = np.abs(weights), np.arange(len(sources), dtype=np.int32)
        kept = np.argpartition(-sizes, min(KEPT_WEIGHTS, len(places) - 1), axis=1)[:, :KEPT_WEIGHTS]
        return (
            np.take_along_axis(weights, kept, 1).ravel(),
            sources[kept].ravel(),
            members.repeat(kept.shape[1]),
        )

    n_sources = min(CLUSTER_INPUTS, max_items)
    clusters = list(_clusters(inputs, by_target, min(CLUSTER_ITEMS, n_sources // 3 + 1), n_sources))
    values, rows, columns = map(np.concatenate, zip(*parallel_map(regress_cluster, clusters), strict=True))
    weights = csr_array((values, (rows, columns)), shape=(n_items, n_items))
    weights.eliminate_zeros()
    return weights


def _solve(gram: Floats, cross: Floats | None, penalties: Floats, n_targets: int) -> Floats:
    """Targets by inputs. The targets are the first inputs' items, and with no `cross` those inputs themselves."""
    gram[np.diag_indices_from(gram)] += penalties
    factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
    if cross is not None:
        weights = cho_solve(factor, cross.T, overwrite_b=True, check_finite=False).T
    elif n_targets == len(gram):
        upper = lapack.spotri(factor[0], overwrite_c=True)[0]
        weights = np.where(np.tri(n_targets, dtype=bool), upper.T, upper)
        weights /= -weights.diagonal()[:, None]
    else:
        weights = cho_solve(factor, np.eye(n_targets, len(gram), dtype=np.float32).T, check_finite=False).T
        weights /= -weights.diagonal()[:, None]
    np.fill_diagonal(weights, 0)
    return np.asarray(weights)


def _clusters(
    inputs: csr_array, by_target: csr_array, n_members: int, n_sources: int
) -> Iterator[tuple[Codes, Codes]]:
    counts = np.diff(by_target.indptr)
    free = counts > 0
    damping = np.maximum(np.bincount(inputs.indices, minlength=len(counts)), 1).astype(np.float32)
    row_weights = 1 / np.maximum(np.diff(inputs.indptr), 1).astype(np.float32)
    while free.any():
        members, affinity = np.zeros(0, np.int32), np.zeros(len(counts), np.float32)
        while len(members) < n_members and free.any():
            n_new = min(len(members) + 1, n_members - len(members))
            new = _highest(affinity / damping**P1 + 1e-9 * counts, free, n_new)
            free[new], members = False, np.append(members, new)
            rows = by_target[new]
            values = row_weights[rows.indices] * np.repeat(counts[new] ** -P3, np.diff(rows.indptr))
            affinity += product(csr_array((values, rows.indices, [0, rows.nnz]), (1, rows.shape[1])), inputs)[
                0
            ]
        others = affinity > 0
        others[members] = False
        yield members, np.append(members, _highest(affinity / damping**P2, others, n_sources - len(members)))


P1, P2, P3 = 0.7, 0.5, 0.5


def _highest(values: Floats, among: Mask, n: int) -> Codes:
    places = np.flatnonzero(among).astype(np.int32)
    return places if len(places) <= n else places[np.argpartition(-values[places], n)[:n]]

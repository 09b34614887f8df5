"""Ridge regression of every item on the other items, in dense matrices of a bounded size."""

from collections.abc import Iterator

import numpy as np
import scipy

from base_models.core.arrays import Codes, Floats, Mask
from base_models.core.model import Cost
from base_models.core.products import product, scaled
from base_models.core.sparse import Sparse
from base_models.core.threads import parallel_map
from base_models.rankers.weights import inverse_power

_CLUSTER_ITEMS = 128
_CLUSTER_INPUTS = 1024
_MOST_CLUSTERS = 400
_KEPT_WEIGHTS = 300


def regress(inputs: Sparse, targets: Sparse, penalties: Floats, max_items: int) -> Sparse | Floats:
    """W with a zero diagonal, minimising |targets - inputs W|^2 + sum_i penalties[i] |W[i]|^2.

    Both matrices have a column for each item. Up to `max_items` of them, W is exact and dense. Past that it
    is sparse: each cluster of related items is regressed on the inputs that most often occur with it, and
    each item keeps its largest weights (after Steck, "Markov Random Fields for Collaborative Filtering",
    2019). Only the 51,200 most frequent items are regressed.
    """
    n_items = inputs.shape[1]
    by_input = inputs.T.tocsr()
    by_target = by_input if targets is inputs else targets.T.tocsr()
    if n_items <= max_items:
        cross = None if targets is inputs else product(by_target, inputs)
        return np.ascontiguousarray(_solve(product(by_input, inputs), cross, penalties, n_items).T)

    def regress_cluster(cluster: tuple[Codes, Codes]) -> tuple[Floats, Codes, Codes]:
        members, sources = cluster
        across = by_input[sources]
        own = across.T.tocsr()
        cross = None if targets is inputs else product(by_target[members], own)
        weights = _solve(product(across, own), cross, penalties[sources], len(members))
        n_kept = min(_KEPT_WEIGHTS, len(sources))
        kept = np.argpartition(-np.abs(weights), n_kept - 1, axis=1)[:, :n_kept]
        return np.take_along_axis(weights, kept, 1).ravel(), sources[kept].ravel(), members.repeat(n_kept)

    clusters = list(_clusters(inputs, by_target, min(_CLUSTER_INPUTS, max_items)))
    values, rows, columns = map(np.concatenate, zip(*parallel_map(regress_cluster, clusters), strict=True))
    weights = scipy.sparse.csr_array((values, (rows, columns)), shape=(n_items, n_items))
    weights.eliminate_zeros()
    return weights


def regression_cost(n_entries: float, n_pairs: float, n_items: int, max_items: int) -> Cost:
    """That of `regress`, for inputs with so many entries, and so many pairs of entries that share a row."""
    seconds, memory = 1e-7 * n_entries + 2e-9 * n_pairs, 30.0 * n_entries
    if n_items <= max_items:
        return Cost(seconds + 3e-11 * n_items**3, memory + 16.0 * n_items**2)
    n_clusters = min(n_items / _CLUSTER_ITEMS, _MOST_CLUSTERS)
    return Cost(
        seconds + n_clusters * (0.02 + 5e-9 * n_entries),
        memory + 40.0 * n_clusters * _CLUSTER_ITEMS * _KEPT_WEIGHTS,
    )


def _solve(gram: Floats, cross: Floats | None, penalties: Floats, n_targets: int) -> Floats:
    """Targets by inputs. The targets are the first inputs' items, or with no `cross` those very inputs."""
    gram[np.diag_indices_from(gram)] += penalties
    factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    if cross is not None:
        weights = scipy.linalg.cho_solve(factor, cross.T, overwrite_b=True, check_finite=False).T
    elif n_targets == len(gram):
        upper = scipy.linalg.lapack.spotri(factor[0], overwrite_c=True)[0]
        weights = np.where(np.tri(n_targets, dtype=bool), upper.T, upper)
        weights /= -weights.diagonal()[:, None]
    else:
        weights = scipy.linalg.cho_solve(
            factor, np.eye(n_targets, len(gram), dtype=np.float32).T, check_finite=False
        ).T
        weights /= -weights.diagonal()[:, None]
    np.fill_diagonal(weights, 0)
    return np.asarray(weights)


def _clusters(inputs: Sparse, by_target: Sparse, n_sources: int) -> Iterator[tuple[Codes, Codes]]:
    """The members of each cluster, and its inputs, of which they are the first.

    A cluster starts from the most frequent item left, and doubles by taking the items closest to it.
    """
    counts, n_members = np.diff(by_target.indptr), min(_CLUSTER_ITEMS, n_sources // 2 + 1)
    free = np.zeros(len(counts), bool)
    free[_highest(counts.astype(np.float32), counts > 0, _MOST_CLUSTERS * _CLUSTER_ITEMS)] = True
    frequencies = np.bincount(inputs.indices, minlength=len(counts))
    for_members, for_sources = inverse_power(frequencies, 0.7), inverse_power(frequencies, 0.5)
    row_weights = inverse_power(np.diff(inputs.indptr), 1)
    while free.any():
        members, closeness = np.zeros(0, np.int32), np.zeros(len(counts), np.float32)
        while len(members) < n_members and free.any():
            n_new = min(len(members) + 1, n_members - len(members))
            new = _highest(closeness * for_members + 1e-9 * counts, free, n_new)
            free[new], members = False, np.append(members, new)
            rows = scaled(by_target[new], inverse_power(counts[new], 0.5), row_weights)
            together = scipy.sparse.csr_array((rows.data, rows.indices, [0, rows.nnz]), (1, rows.shape[1]))
            closeness += product(together, inputs)[0]
        others = closeness > 0
        others[members] = False
        yield members, np.append(members, _highest(closeness * for_sources, others, n_sources - len(members)))


def _highest(values: Floats, among: Mask, n: int) -> Codes:
    places = np.flatnonzero(among).astype(np.int32)
    return places if len(places) <= n else places[np.argpartition(-values[places], n)[:n]]

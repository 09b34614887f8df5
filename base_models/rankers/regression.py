"""Ridge regression of every item on the other items."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from base_models.core.arrays import Floats
from base_models.core.products import product


def regress(
    inputs: csr_array, targets: csr_array | None, penalties: Floats, max_items: int
) -> csr_array | Floats:
    n_items = inputs.shape[1]
    kept = np.arange(n_items)
    if n_items > max_items:
        kept = np.sort(np.argsort(-np.bincount(inputs.indices, minlength=n_items), kind="stable")[:max_items])
        inputs, targets = inputs[:, kept], targets if targets is None else targets[:, kept]
    across = inputs.T.tocsr()
    gram = product(across, inputs)
    gram[np.diag_indices_from(gram)] += penalties[kept]
    factor = lapack.spotrf(gram.T, overwrite_a=True)[0]
    inverse = lapack.spotri(factor, overwrite_c=True)[0]
    inverse = np.ascontiguousarray(inverse + np.triu(inverse, 1).T)
    weights = (
        inverse / -inverse.diagonal() if targets is None else product(targets.T.tocsr() @ inputs, inverse).T
    )
    np.fill_diagonal(weights, 0)
    if n_items <= max_items:
        return np.ascontiguousarray(weights)
    rows, columns = np.nonzero(np.abs(weights) > np.quantile(np.abs(weights[::16]), 0.9))
    return csr_array(
        (weights[rows, columns], (kept[rows].astype(np.int32), kept[columns].astype(np.int32))),
        shape=(n_items, n_items),
    )

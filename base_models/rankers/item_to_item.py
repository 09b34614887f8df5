"""The base of the rankers that add up a row of weights for each item of a history."""

import numpy as np
import scipy

from base_models.core.arrays import Codes, Floats, Longs
from base_models.core.compiled import allocating_kernel, inlined
from base_models.core.events import Events
from base_models.core.histories import Histories
from base_models.core.model import Cost
from base_models.core.products import parts, product
from base_models.core.ranker import Ranker, Signals
from base_models.core.selection import top_k
from base_models.core.sparse import Sparse
from base_models.core.threads import even_blocks, run_blocks
from base_models.rankers.weights import history_views

_BLOCK_CELLS = 1 << 20


class ItemToItem(Ranker, kind="_ItemToItem"):
    """x W, for a history's vector x. A subclass writes `_fit_weights`, which gives W, dense or sparse.

    Its signals are the same product for other views of the history; the largest single weight; the sum of the
    weights' square roots, which is high where many items agree; and how strong an item's weights are at all.
    """

    def _fit(self, events: Events) -> None:
        self.weights_ = weights = self._fit_weights(events)
        if isinstance(weights, np.ndarray):
            squares = np.einsum("ij,ij->j", weights, weights)
        else:
            squares = scipy.sparse.csr_array(
                (weights.data**2, weights.indices, weights.indptr), weights.shape
            ).sum(axis=0)
        self.strengths_ = np.sqrt(squares)

    def _fit_weights(self, events: Events) -> Sparse | Floats:
        raise NotImplementedError

    def _score(self, histories: Histories) -> Floats:
        return histories.product(self.weights_)

    def _signals(self, histories: Histories, items: Codes) -> Signals:
        return self._view_signals(histories, items, history_views(histories, self.events_))

    def _view_signals(self, histories: Histories, items: Codes, views: Signals) -> Signals:
        entries = np.array(list(views.values()), np.float32).reshape(len(views), len(histories.items))
        sums = np.zeros((len(views) + 2, *items.shape), np.float32)
        if isinstance(self.weights_, np.ndarray):
            _dense_views(histories.starts, histories.items, entries, items, self.weights_, sums)
        else:
            _sparse_views(histories.starts, histories.items, entries, items, *parts(self.weights_), sums)
        usual = histories.means(self.strengths_[histories.items])[:, None]
        strengths = {"strength": self.strengths_[items], "usual strength": usual}
        return dict(zip([*views, "largest", "support"], sums, strict=True)) | strengths


def strongest_links(left: Sparse, right: Sparse, k: int, tie_order: Codes) -> Sparse:
    """The `k` highest entries off the diagonal in each row of `left @ right`, which is never held whole."""

    def links(start: int, stop: int) -> Sparse:
        weights = product(left[start:stop], right)
        np.fill_diagonal(weights[:, start:], 0)
        columns = top_k(weights, weights > 0, min(k, len(tie_order)), tie_order)
        values = np.take_along_axis(weights, columns, axis=1) * (columns > 0)
        starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
        block = scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=weights.shape)
        block.eliminate_zeros()
        return block

    blocks = even_blocks(left.shape[0], max(_BLOCK_CELLS // right.shape[1], 32))
    return scipy.sparse.vstack(run_blocks(links, blocks), format="csr")


def links_cost(n_entries: int, n_items: int, k: int) -> Cost:
    """That of `strongest_links`, for factors with so many entries."""
    return Cost(seconds=2e-7 * n_entries + 1e-9 * n_items**2, memory=50.0 * n_entries + 16.0 * k * n_items)


@inlined
def _add_links(links: Floats, entries: Floats, entry: int, sums: Floats, history: int) -> None:
    for view in range(len(entries)):
        total, weight = sums[view, history], entries[view, entry]
        for slot in range(len(total)):
            total[slot] += weight * links[slot]
    largest, support = sums[len(entries), history], sums[len(entries) + 1, history]
    for slot in range(len(largest)):
        largest[slot] = np.fmax(largest[slot], links[slot])
        support[slot] += np.sqrt(np.fmax(links[slot], np.float32(0)))


@allocating_kernel
def _dense_views(
    starts: Longs, seen: Codes, entries: Floats, items: Codes, weights: Floats, sums: Floats
) -> None:
    links = np.empty(items.shape[1], np.float32)
    for history, candidates in enumerate(items):
        for entry in range(starts[history], starts[history + 1]):
            row = weights[seen[entry]]
            for slot in range(len(links)):
                links[slot] = row[np.uint32(candidates[slot])]
            _add_links(links, entries, entry, sums, history)


@allocating_kernel
def _sparse_views(
    starts: Longs,
    seen: Codes,
    entries: Floats,
    items: Codes,
    row_starts: Codes,
    columns: Codes,
    weights: Floats,
    sums: Floats,
) -> None:
    spare = items.shape[1]  # The slot of every item that is no candidate.
    links, slots = np.empty(spare + 1, np.float32), np.full(len(row_starts), spare, np.uint32)
    for history, candidates in enumerate(items):
        for slot in range(spare):
            slots[candidates[slot]] = slot
        for entry in range(starts[history], starts[history + 1]):
            links[:] = 0
            for link in range(np.uint64(row_starts[seen[entry]]), np.uint64(row_starts[seen[entry] + 1])):
                links[slots[np.uint32(columns[link])]] = weights[link]
            _add_links(links, entries, entry, sums, history)
        for item in candidates:
            slots[item] = spare

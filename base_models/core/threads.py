"""Running serial kernels side by side.

Blocks are cut from the data alone, never from the number of threads, so results do not depend on it.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np

from base_models.core.arrays import Longs
from base_models.core.errors import BlendError

Task = TypeVar("Task")
Result = TypeVar("Result")

Budget = int | Callable[[], int] | None
_budget: ContextVar[Budget] = ContextVar("thread_budget", default=None)


@cache
def core_count() -> int:
    """The cores that this process may use, container quotas included. The first call is slow."""
    from joblib import cpu_count

    return int(cpu_count())


def thread_count() -> int:
    """The threads that the current job may use."""
    budget = _budget.get()
    return budget() if callable(budget) else budget or core_count()


@contextmanager
def thread_budget(n_threads: Budget) -> Iterator[Budget]:
    """Let the enclosed work use `n_threads`, or as many as a function returns each time it is asked.

    None and -1 keep the current budget, which by default is every core. The one in force is yielded.

    Raises:
        BlendError: `n_threads` is any other value that is not a positive whole number.
    """
    if n_threads is None or n_threads == -1:
        n_threads = _budget.get()
    elif not (callable(n_threads) or (isinstance(n_threads, int | np.integer) and n_threads > 0)):
        raise BlendError(f"The number of jobs is {n_threads!r}. Give at least 1, or -1 for every core.")
    token = _budget.set(n_threads)
    try:
        yield n_threads
    finally:
        _budget.reset(token)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="kernel")  # Threads start on demand.


def parallel_map(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`[work(task) for task in tasks]` on the job's threads. Nested calls run serially."""
    results: list[Result] = []
    for task in tasks:
        # Asked each time, since a job gains threads when those beside it end.
        if (n_left := len(tasks) - len(results)) > 1 and (n_threads := thread_count()) > 1:
            return results + _side_by_side(work, tasks[-n_left:], min(n_threads, n_left))
        results.append(work(task))
    return results


def _side_by_side(work: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int) -> list[Result]:
    results: list[Result | None] = [None] * len(tasks)
    waiting = iter(range(len(tasks)))

    def drain() -> None:
        with thread_budget(1):
            try:
                for position in waiting:
                    results[position] = work(tasks[position])
            finally:
                list(waiting)  # After an error or Ctrl-C, leave the other threads nothing to start.

    others = [_pool().submit(drain) for _ in range(n_threads - 1)]
    drain()
    for other in others:
        other.result()
    return cast(list[Result], results)


def even_blocks(n_rows: int, size: int = 16_384) -> list[tuple[int, int]]:
    """(start, stop) ranges of at most `size` rows."""
    return [(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def balanced_blocks(starts: Longs, size: int = 32_768) -> list[tuple[int, int]]:
    """(start, stop) ranges of groups that hold about `size` entries each, given the groups' offsets."""
    if starts[-1] <= size:
        return [(0, len(starts) - 1)] if len(starts) > 1 else []
    cuts = np.searchsorted(starts, np.arange(size, starts[-1], size))
    return list(pairwise(np.unique(np.r_[0, cuts, len(starts) - 1]).tolist()))


def run_blocks(work: Callable[..., Result], blocks: Sequence[tuple[int, int]], *args: Any) -> list[Result]:
    """Call `work(start, stop, *args)` for every block."""
    return parallel_map(lambda block: work(*block, *args), blocks)


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, which is found only once it is loaded.
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SerialBlas:
    """Holds BLAS to one thread while any model works. The setting is process-wide, hence the count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._before = [library.num_threads for library in _blas_libraries()]
                self._set([1] * len(self._before))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._set(self._before)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(_blas_libraries(), counts, strict=True):
            library.set_num_threads(count)


serial_blas = _SerialBlas()


def _reset_after_fork() -> None:
    """A child has none of its parent's other threads: neither the pool's, nor one that held the lock."""
    _pool.cache_clear()
    serial_blas._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)

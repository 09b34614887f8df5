"""Jobs on this machine's threads, which all read the one copy of the data."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from queue import Empty, SimpleQueue
from typing import Any

from base_models.core import thread_budget, thread_count
from blend.runners.machine import Machine
from blend.runners.runner import Result, Shared, Task


class LocalRunner:
    """Tasks start in order, and side by side while threads and memory allow."""

    def __init__(self, n_jobs: int | None = None) -> None:
        with thread_budget(n_jobs) as budget:
            self._budget = budget

    def map(
        self,
        work: Callable[[Shared, Task], Result],
        shared: Shared,
        tasks: Iterable[Task],
        *,
        memory: Callable[[Task], float] | None = None,
        ordered: bool = True,
    ) -> Iterator[Result]:
        waiting = iter(tasks)
        head = list(islice(waiting, 2))
        with thread_budget(self._budget):
            n_threads = thread_count() if len(head) > 1 else 1
        waiting = chain(iter(head), waiting)
        del head  # Lets the first tasks be freed once they are done.
        if n_threads == 1:
            for task in waiting:
                with thread_budget(self._budget):
                    result = work(shared, task)
                yield result
        else:
            yield from _side_by_side(
                partial(work, shared), waiting, n_threads, memory or (lambda _: 0), ordered
            )


def _side_by_side(
    work: Callable[[Task], Result],
    tasks: Iterator[Task],
    n_threads: int,
    memory: Callable[[Task], float],
    ordered: bool,
) -> Iterator[Result]:
    machine, abandoned = Machine(n_threads), threading.Event()
    outcomes: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()
    ready: SimpleQueue[tuple[int, Task] | None] = SimpleQueue()

    def run(position: int, task: Task) -> None:
        try:
            with machine.running(position, abandoned.is_set):
                result = work(task)
            outcomes.put((position, result, None))
        except BaseException as error:
            outcomes.put((position, None, error))

    def serve() -> None:
        while (job := ready.get()) and not abandoned.is_set():
            run(*job)
            del job  # An idle thread must not keep its last task alive.

    waiting = ((position, task, memory(task)) for position, task in enumerate(tasks))
    upcoming = next(waiting, None)
    # Threads are reused, since malloc keeps freed memory for each. Daemons do not hold up Ctrl-C's exit.
    for _ in range(n_threads):
        threading.Thread(target=serve, daemon=True).start()
    finished: dict[int, Result] = {}
    try:
        # Python 3.11 skips `finally` if Ctrl-C meets a jump to the first statement of a `try`.
        n_started = n_yielded = 0
        while upcoming or n_yielded < n_started:
            admitted = []
            while upcoming and n_started - n_yielded < 2 * n_threads:
                position, task, n_bytes = upcoming
                if not machine.admit(position, n_bytes):
                    break
                admitted.append((position, task))
                n_started += 1
                upcoming = None if machine.is_full() else next(waiting, None)
            # Started only now, so that the first does not take the threads of the rest.
            while admitted:
                ready.put(admitted.pop(0))
            upcoming = upcoming or next(waiting, None)  # It may take time to read, so the others go first.
            due = n_yielded if ordered else next(iter(finished), None)
            if due in finished:
                n_yielded += 1
                yield finished.pop(due)
            else:
                position, finished[position], error = _take(outcomes)
                if error is not None:
                    raise error
    finally:
        abandoned.set()
        for _ in range(n_threads):
            ready.put(None)


def _take(queue: SimpleQueue[Result]) -> Result:
    """Wait in short spells, since a Ctrl-C that another thread receives is noticed only between them."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.1)

"""Jobs on joblib's threads, which all read the one copy of the data."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any

from joblib.parallel import ThreadingBackend

from base_models.core.errors import BlendError
from base_models.core.threads import thread_budget, thread_count
from blend.runners.machine import Machine
from blend.runners.runner import Result, Shared, Task


class LocalRunner:
    """Tasks start in order, and side by side while threads and memory allow."""

    def __init__(self, n_jobs: int | None = None) -> None:
        if n_jobs is not None and n_jobs < 1 and n_jobs != -1:
            raise BlendError(f"The number of jobs is {n_jobs}. Give at least 1, or -1 for every core.")
        self.n_threads = thread_count() if n_jobs is None or n_jobs == -1 else n_jobs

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
        head = list(islice(waiting, min(2, self.n_threads)))
        alone = len(head) < 2
        waiting = chain(iter(head), waiting)
        del head  # Lets the first tasks be freed once they are done.
        if alone:
            for task in waiting:
                with thread_budget(self.n_threads):
                    result = work(shared, task)
                yield result
        else:
            yield from self._side_by_side(partial(work, shared), waiting, memory or (lambda _: 0), ordered)

    def _side_by_side(
        self,
        work: Callable[[Task], Result],
        tasks: Iterator[Task],
        memory: Callable[[Task], float],
        ordered: bool,
    ) -> Iterator[Result]:
        # joblib.Parallel draws tasks however slowly results are taken, so its pool is fed by hand.
        crew = _Crew(work, self.n_threads)
        waiting = ((position, task, memory(task)) for position, task in enumerate(tasks))
        upcoming = next(waiting, None)
        finished: dict[int, Result] = {}
        n_started = n_yielded = 0
        try:
            while upcoming or n_yielded < n_started:
                admitted = []
                while upcoming and n_started - n_yielded < 2 * self.n_threads:
                    position, task, n_bytes = upcoming
                    if not crew.machine.admit(position, n_bytes):
                        break
                    admitted.append((position, task))
                    n_started += 1
                    upcoming = next(waiting, None)
                # Started only now, so that the first does not take the threads of the rest.
                for position, task in admitted:
                    crew.start(position, task)
                due = n_yielded if ordered else next(iter(finished), None)
                if due in finished:
                    n_yielded += 1
                    yield finished.pop(due)
                else:
                    finished.update([crew.next_finished()])
        finally:
            crew.dismiss()


class _Crew:
    """The threads of one `map`."""

    def __init__(self, work: Callable[[Any], Any], n_threads: int) -> None:
        self.machine = Machine(n_threads)
        self._work = work
        self._outcomes: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()
        self._dismissed = threading.Event()
        self._pool = ThreadingBackend()
        self._pool.configure(n_threads)

    def start(self, position: int, task: Any) -> None:
        self._pool.submit(partial(self._run, position, task), callback=lambda _: None)

    def next_finished(self) -> tuple[int, Any]:
        position, result, error = self._outcomes.get()
        if error is not None:
            raise error
        return position, result

    def dismiss(self) -> None:
        """Return at once. A job that is still running stops when it next asks for threads."""
        self._dismissed.set()
        self._pool.terminate()

    def _run(self, position: int, task: Any) -> None:
        result, error = None, None
        try:
            with thread_budget(partial(self._threads_of, position)):
                result = self._work(task)
        except BaseException as caught:
            error = caught
        self.machine.release(position)
        self._outcomes.put((position, result, error))

    def _threads_of(self, position: int) -> int:
        if self._dismissed.is_set():
            raise CancelledError
        return self.machine.threads_of(position)

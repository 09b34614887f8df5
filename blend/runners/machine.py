"""Which jobs may share a machine."""

import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from base_models.core import available_memory, thread_budget

# Bigger jobs keep every core busy by themselves, so running two at once would only cost memory.
SIDE_BY_SIDE_BYTES = 2e9


class Machine:
    """The jobs that are running on one machine, and how they divide its threads and memory."""

    def __init__(self, n_threads: int) -> None:
        self._n_threads = n_threads
        self._room = 0.0
        self._running: dict[Hashable, float] = {}
        self._changed = threading.Condition()

    def admit(self, job: Hashable, n_bytes: float, *, wait: bool = False) -> bool:
        """Count `job` as running if it fits beside the others. A job on its own always fits."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._fits(n_bytes), None if wait else 0):
                return False
            if not self._running:
                self._room = min(SIDE_BY_SIDE_BYTES, available_memory())
            self._running[job] = n_bytes
            return True

    def is_full(self) -> bool:
        return len(self._running) >= self._n_threads

    @contextmanager
    def running(self, job: Hashable, is_abandoned: Callable[[], bool]) -> Iterator[None]:
        """Give an admitted job an even share of the threads, which grows as others finish, then release it.

        An abandoned job stops when it next asks for threads.
        """

        def share() -> int:
            if is_abandoned():
                raise CancelledError
            with self._changed:
                return (self._n_threads + list(self._running).index(job)) // len(self._running)

        try:
            with thread_budget(share):
                yield
        finally:
            with self._changed:
                del self._running[job]
                self._changed.notify_all()

    def _fits(self, n_bytes: float) -> bool:
        taken = self._running.values()
        return not taken or (not self.is_full() and sum(taken) + n_bytes <= self._room)

"""Jobs on the workers of a `dask.distributed` scheduler."""

import pickle
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, islice
from queue import Empty, SimpleQueue
from typing import Any

import dask
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from base_models.core import BlendError, even_blocks
from blend.runners.packing import pack
from blend.runners.runner import Result, Shared, Task
from blend.runners.worker import DisconnectCleanup, Piece, run_task
from blend.storage.versions import source_version

CONNECT_SECONDS = 5.0
REPLACEMENT_SECONDS = 60.0
"""How long a run that has lost every worker waits for a new one."""
PIECE_BYTES = 1 << 27
"""Well below the 2 GB that Dask can send as one value."""


@contextmanager
def connect(scheduler: str | Client) -> Iterator["ClusterRunner"]:
    """A runner on an address, or on the user's own client, which stays open."""
    with ExitStack() as stack:
        client = scheduler if isinstance(scheduler, Client) else _new_client(scheduler, stack)
        if client.status != "running":
            raise BlendError("The Dask client is closed. Pass an open one, or the scheduler's address.")
        yield ClusterRunner(client, stack)


def _new_client(address: str, stack: ExitStack) -> Client:
    if not isinstance(address, str) or not address:  # Given no address, Dask would start a local cluster.
        raise BlendError(
            f"The scheduler is {address!r}. Give an address such as tcp://HOST:8786, or a Client."
        )
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BlendError(
            f"Cannot reach a Dask scheduler at {address} ({error}). "
            "Check the address, and that `dask scheduler` is running."
        ) from None
    stack.callback(client.close)
    return client


class ClusterRunner:
    """Every task runs on a worker. Dask runs those of a worker that dies again on another."""

    def __init__(self, client: Client, cleanup: ExitStack) -> None:
        self._client = client
        self._cleanup = cleanup
        self._address = client.scheduler.address
        self._name = f"rating-blend-{uuid.uuid4().hex}"
        self._serials = count()
        self._sent: dict[int, tuple[object, list[str]]] = {}  # Holding the object keeps its id unique.
        self._await_workers(CONNECT_SECONDS)
        with self._explaining():
            client.register_plugin(DisconnectCleanup(client.id, self._name), name=self._name)
        cleanup.callback(self._unregister, client.unregister_scheduler_plugin, self._name)

    def map(
        self,
        work: Callable[[Shared, Task], Result],
        shared: Shared,
        tasks: Iterable[Task],
        *,
        memory: Callable[[Task], float] | None = None,
        ordered: bool = True,
    ) -> Iterator[Result]:
        pieces = self._send(shared)
        running: list[Future] = []
        done: SimpleQueue[Future] = SimpleQueue()
        try:
            waiting = iter(tasks)  # Before the loop, for the reason that `LocalRunner` gives.
            while True:
                # Counted afresh, so that workers which join are put to use.
                window = 2 * self._await_workers(REPLACEMENT_SECONDS)
                for task in islice(waiting, max(0, window - len(running))):
                    running.append(self._submit(pieces, pack((work, task)), memory(task) if memory else 0))
                    running[-1].add_done_callback(done.put)
                if not running:
                    return
                due = self._next_due(running, done, ordered)
                result = pickle.loads(self._result(due))
                running.remove(due)
                due.release()
                yield result
        finally:
            if running and self._client.status == "running":
                with suppress(OSError):
                    self._client.cancel(running)

    def _send(self, shared: object) -> list[str]:
        """The names under which every worker holds `shared`."""
        if id(shared) not in self._sent:
            packed, names = pack(shared), []
            for start, stop in even_blocks(len(packed), PIECE_BYTES):
                names.append(f"{self._name}-{next(self._serials)}")
                self._cleanup.callback(self._unregister, self._client.unregister_worker_plugin, names[-1])
                # A worker that dies just now fails the call, but the others and its successor get the piece.
                with self._explaining(), suppress(OSError):
                    self._client.register_plugin(Piece(packed[start:stop]), name=names[-1])
            self._sent[id(shared)] = shared, names
        return self._sent[id(shared)][1]

    def _submit(self, pieces: list[str], job: bytes, n_bytes: float) -> Future:
        serial = next(self._serials)
        # A block of pairs to score has to travel with its task, so Dask's size warning does not apply.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            arguments = source_version(), pieces, job, n_bytes
            return self._client.submit(
                run_task, *arguments, key=f"{self._name}-job-{serial}", priority=-serial
            )

    def _next_due(self, running: list[Future], done: SimpleQueue[Future], ordered: bool) -> Future:
        """The future to take next. A failed one comes first, even out of order."""
        while not (ordered and running[0].done() and done.empty()):
            try:
                future = done.get(timeout=1)
            except Empty:
                self._await_workers(REPLACEMENT_SECONDS)
                continue
            if future in running and (not ordered or future.status == "error"):
                return future
        return running[0]

    def _result(self, future: Future) -> Any:
        with self._explaining():
            while True:
                try:
                    return future.result(timeout=1)
                except TimeoutError:  # The result was lost with its worker, and is being made again.
                    if future.status == "error":
                        return future.result()
                    self._await_workers(REPLACEMENT_SECONDS)

    def _await_workers(self, seconds: float) -> int:
        """The number of threads in the cluster, once it has any."""
        deadline = time.monotonic() + seconds
        while not (n_threads := self._count_threads()):
            if time.monotonic() > deadline:
                raise BlendError(
                    f"The Dask scheduler at {self._address} has no workers. "
                    f"Start one with `dask worker {self._address}`."
                )
            time.sleep(0.1)
        return n_threads

    def _count_threads(self) -> int:
        if self._client.status == "running":
            with suppress(OSError):
                return int(sum(self._client.nthreads().values()))
        raise self._lost()

    def _unregister(self, unregister: Callable[[str], object], name: str) -> None:
        if self._client.status == "running":
            with suppress(OSError, ValueError):
                unregister(name)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            raise BlendError(
                "Several Dask workers died running the same job. One fit must fit in one worker's memory."
            ) from None
        except (CancelledError, CommClosedError):
            raise self._lost() from None
        except ModuleNotFoundError as error:
            raise BlendError(f"The cluster lacks a module ({error}). Install it on every machine.") from None

    def _lost(self) -> BlendError:
        return BlendError(f"The Dask scheduler at {self._address} stopped serving this run. Check its log.")

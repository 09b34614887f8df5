"""The side of a cluster run that lives in Dask's workers and scheduler.

The shared object is held by worker plugins. The scheduler gives those to every worker, including one that
starts later, and unlike scattered data they are never dropped, spilled to disk or lost with a worker.
"""

import asyncio
import pickle
import threading
from functools import cache
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from base_models.core import BlendError, core_count
from blend.runners.machine import Machine
from blend.runners.packing import ReplyPacker, pack
from blend.storage.versions import source_version

_setting_up = threading.Lock()


class Piece(WorkerPlugin):  # type: ignore[misc]
    """Part of a packed shared object. After its first use, the first piece holds the object itself."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.unpacked: Any = None


class DisconnectCleanup(SchedulerPlugin):  # type: ignore[misc]
    """Frees the pieces of a client that was killed before it could do so."""

    def __init__(self, client_id: str, name: str) -> None:
        self.client_id = client_id
        self.name = name

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client_id:
            self._removing = asyncio.ensure_future(self._remove_pieces(scheduler))

    async def _remove_pieces(self, scheduler: Any) -> None:
        pieces = [name for name in scheduler.worker_plugins if name.startswith(self.name)]
        removals = (scheduler.unregister_worker_plugin(None, name) for name in pieces)
        await asyncio.gather(*removals, return_exceptions=True)
        scheduler.remove_plugin(self.name)


def run_task(version: str, pieces: list[str], job: bytes, n_bytes: float) -> bytes:
    """Run one packed (work, task) on the shared object in `pieces`, within this worker's threads."""
    worker = get_worker()
    if version != source_version():
        raise BlendError(
            f"The worker {worker.address} runs another version of rating-blend. Install this one."
        )
    with _setting_up:
        machine = _machine(worker.address, min(worker.state.nthreads, core_count()))
        try:
            shared = _unpacked([worker.plugins[name] for name in pieces])
            work, task = pickle.loads(job)
        except ImportError as error:
            raise BlendError(f"The worker {worker.address} lacks a module ({error}). Install it.") from None
    job_id = object()
    machine.admit(job_id, n_bytes, wait=True)
    with machine.running(job_id, is_abandoned=lambda: pieces[0] not in worker.plugins):
        return pack(work(shared, task), ReplyPacker)


@cache
def _machine(address: str, n_threads: int) -> Machine:
    """One for each worker, of which a process may hold several."""
    return Machine(n_threads)


def _unpacked(pieces: list[Piece]) -> Any:
    first = pieces[0]
    if first.data:
        packed = b"".join(piece.data for piece in pieces)
        for piece in pieces:
            piece.data = b""
        first.data = packed  # Kept until it loads, so that every task reports the same failure.
        first.unpacked, first.data = pickle.loads(packed), b""
    return first.unpacked

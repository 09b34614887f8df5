"""A real `dask scheduler` and two `dask worker` processes on 127.0.0.1."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "Waited in vain."
        time.sleep(0.02)
    return answer


class Cluster:
    """`address` is the scheduler's, `client` is connected to it, and `workers` maps pids to processes."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.workers = {}
        self.client = None

    def start_scheduler(self):
        from distributed import Client

        note = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", note)
        wait_until(lambda: note.exists() and note.read_text().endswith("}"))
        self.address = json.loads(note.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def fill(self, n_workers=2):
        """Start workers, or replace those that a test killed."""
        self.workers = {pid: worker for pid, worker in self.workers.items() if worker.poll() is None}
        while len(self.workers) < n_workers:
            options = "--nthreads", "1", "--no-nanny", "--local-directory", self.folder
            worker = self._start("worker", self.address, *options)
            self.workers[worker.pid] = worker
        wait_until(lambda: len(self.client.nthreads()) == n_workers)

    def kill_worker(self, pid):
        self.workers[pid].kill()
        self.workers[pid].wait()

    def stop(self):
        if self.client:
            self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with (self.folder / f"{arguments[0]}-{len(self.processes)}.log").open("w") as log:
            self.processes.append(subprocess.Popen(command, stdout=log, stderr=log, env=environment))
        return self.processes[-1]


@contextmanager
def running_scheduler(folder):
    started = Cluster(folder)
    try:
        started.start_scheduler()
        yield started
    finally:
        started.stop()


@pytest.fixture(scope="module")
def scheduler_process(tmp_path_factory):
    with running_scheduler(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def cluster(scheduler_process):
    """Two live workers. Import `scheduler_process` along with this fixture."""
    scheduler_process.fill()
    return scheduler_process

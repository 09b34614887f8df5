"""A real `dask scheduler` and two `dask worker` processes on 127.0.0.1."""

import json
import os
import subprocess
import sys
import time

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
        self.client = self.scheduler = None

    def _start_scheduler(self):
        from distributed import Client

        note = self.folder / f"scheduler-{len(self.processes)}.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", note)
        wait_until(lambda: note.exists() and note.read_text().endswith("}"))
        self.address = json.loads(note.read_text())["address"]
        self.client = Client(self.address, set_as_default=False, timeout=5)

    def fill(self, n_workers):
        """Start processes, or replace those that a test killed, until there are at least `n_workers`."""
        if self.scheduler is None or self.scheduler.poll() is not None:
            self.stop()
            self._start_scheduler()
        self.workers = {pid: worker for pid, worker in self.workers.items() if worker.poll() is None}
        while len(self.workers) < n_workers:
            options = "--nthreads", "1", "--no-nanny", "--local-directory", self.folder
            worker = self._start("worker", self.address, *options)
            self.workers[worker.pid] = worker
        wait_until(lambda: len(self.client.nthreads()) == len(self.workers))
        return self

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


@pytest.fixture(scope="module")
def lasting_cluster(tmp_path_factory):
    """Keeps the processes from one test to the next."""
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    yield started
    started.stop()


@pytest.fixture
def cluster(lasting_cluster):
    """Two live workers. Import `lasting_cluster` along with this fixture."""
    return lasting_cluster.fill(2)

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count, islice

import numpy as np
import pytest
from cluster import cluster, lasting_cluster, wait_until  # noqa: F401

from base_models import Baseline
from base_models.core.errors import BlendError
from base_models.core.threads import thread_count
from blend import Blend, generate_ratings, load
from blend.runners import cluster as cluster_module
from blend.runners import open_runner
from blend.serving import scoring

# ruff: noqa: F811  Fixtures are imported, then named as arguments.

SCRIPT = """
import os, signal, sys
import numpy as np
from planted import planted_ratings
from base_models import Model
from blend.runners import open_runner

LEVEL = 0.5

class Flat(Model):
    scale: float = 1.0

    def _fit(self, ratings):
        self.value_ = self.scale * LEVEL

    def _predict(self, pairs):
        return np.full(len(pairs), self.value_)

ratings = planted_ratings()
with open_runner(None, sys.argv[1]) as runner:
    [model] = runner.map(lambda ratings, model: model.unfitted().fit(ratings), ratings, [Flat(scale=3)])
    LEVEL = 2.0
    print(type(model) is Flat, model.value_, Flat().fit(ratings).value_, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def held_pieces(cluster):
    names = cluster.client.run(lambda dask_worker: list(dask_worker.plugins))
    return [name for plugins in names.values() for name in plugins if name.startswith("rating-blend")]


@contextmanager
def busy_workers(cluster):
    """Asserts that both workers run something in the enclosed block."""
    before = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    yield
    after = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert [after[worker] > before[worker] for worker in before] == [True, True]


def test_shared_data_reaches_each_worker_once_and_writable(cluster, monkeypatch):
    def work(shared, task):
        time.sleep(0.02)
        assert task.flags.writeable
        assert thread_count() == 1
        shared[0] += 1  # Counts the tasks that this copy has served.
        return os.getpid(), int(shared[0]), int(shared[1:].sum())

    monkeypatch.setattr(cluster_module, "PIECE_BYTES", 3000)
    shared = np.arange(1000)
    shared.flags.writeable = False
    with open_runner(None, cluster.client) as runner:
        results = [result for _ in range(2) for result in runner.map(work, shared, [shared[:2]] * 6)]
    assert {(pid, total) for pid, _, total in results} == {(pid, shared.sum()) for pid in cluster.workers}
    assert len({(pid, served) for pid, served, _ in results}) == 12
    assert cluster.client.status == "running"
    assert held_pieces(cluster) == []


@pytest.mark.parametrize("ordered", [True, False])
def test_a_stream_is_drawn_only_a_little_ahead(cluster, ordered):
    tasks = count()
    with open_runner(None, cluster.address) as runner:
        results = list(
            islice(runner.map(lambda shared, task: shared + task, 100, tasks, ordered=ordered), 20)
        )
    assert next(tasks) <= 20 + 4
    assert len(set(results)) == 20
    assert not ordered or results == list(range(100, 120))


def test_an_error_arrives_as_itself(cluster):
    def work(_, task):
        raise BlendError(f"Job {task} diverged.")

    with pytest.raises(BlendError, match="Job 7 diverged"), open_runner(None, cluster.client) as runner:
        list(runner.map(work, None, [7]))


def test_a_worker_with_other_code_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(cluster_module, "source_version", lambda: "other")
    with pytest.raises(BlendError, match="another version"), open_runner(None, cluster.client) as runner:
        list(runner.map(max, 1, [2]))


def test_a_scripts_own_model_works_and_a_killed_client_leaves_no_data(cluster):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", SCRIPT, cluster.address]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (finished.stdout, finished.returncode) == ("True 1.5 2.0\n", -signal.SIGKILL), finished.stderr
    wait_until(lambda: not held_pieces(cluster))


def test_a_blend_trains_and_scores_on_both_workers_as_it_does_locally(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "BATCH_ROWS", 250)
    ratings, models = generate_ratings(3000), [Baseline(), Baseline(name="items", method="item_mean")]
    local = Blend(models, "linear", "random", cache=False).fit(ratings)

    with busy_workers(cluster):
        remote = Blend(models, "linear", "random", cache=False, scheduler=cluster.address).fit(ratings)
    remote.save(tmp_path)
    with busy_workers(cluster):
        predictions = load(tmp_path, scheduler=cluster.client).predict(ratings)
    np.testing.assert_array_equal(predictions, local.predict(ratings))


def test_a_worker_killed_in_the_middle_of_a_fit_loses_nothing(cluster):
    victim = min(cluster.workers)

    class Fatal(Baseline):
        def _fit(self, ratings):
            if os.getpid() == victim:
                os.kill(victim, signal.SIGKILL)
            super()._fit(ratings)

    ratings = generate_ratings(3000)
    local, remote = (
        Blend([Fatal()], "linear", "random", cache=False, scheduler=scheduler).fit(ratings)
        for scheduler in (None, cluster.address)
    )
    assert cluster.workers[victim].wait(30) == -signal.SIGKILL
    np.testing.assert_array_equal(remote.predict(ratings), local.predict(ratings))


def test_with_no_workers_left_a_new_run_is_refused_and_one_under_way_waits(lasting_cluster, monkeypatch):
    cluster = lasting_cluster.fill(1)
    with open_runner(None, cluster.address) as runner:
        results = runner.map(lambda shared, task: shared + task, 100, range(20))
        first = list(islice(results, 3))
        for pid in cluster.workers:
            cluster.kill_worker(pid)
        cluster.fill(0)
        monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0)
        with pytest.raises(BlendError, match="has no workers"), open_runner(None, cluster.client):
            pass
        cluster.fill(1)
        assert [*first, *results] == list(range(100, 120))


def test_a_scheduler_that_dies_is_an_error(lasting_cluster):
    cluster = lasting_cluster.fill(1)
    with pytest.raises(BlendError, match="stopped serving"), open_runner(None, cluster.client) as runner:
        for _ in runner.map(max, 0, count()):
            cluster.scheduler.kill()


def test_an_unreachable_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(BlendError, match=f"Cannot reach .* {address}"), open_runner(None, address):
            pass
    with pytest.raises(BlendError, match="Give an address"), open_runner(None, ""):
        pass


def test_a_missing_dask_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "blend.runners.cluster")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(BlendError, match=r"rating-blend\[cluster\]"), open_runner(None, ""):
        pass

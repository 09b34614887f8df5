import signal
import threading
import time
from concurrent.futures import CancelledError
from itertools import count, islice

import pytest
from cluster import wait_until

from base_models.core import memory
from base_models.core.errors import BlendError
from base_models.core.memory import available_memory, require_memory
from base_models.core.threads import thread_count
from blend.runners import machine, open_runner


def run(work, shared, tasks, n_jobs=2, **options):
    with open_runner(n_jobs, None) as runner:
        return list(runner.map(work, shared, tasks, **options))


@pytest.mark.parametrize("n_jobs", [1, 2, 5, None, -1])
@pytest.mark.parametrize("n_tasks", [0, 1, 40])
def test_results_come_in_order_from_the_one_shared_object(n_jobs, n_tasks):
    shared = object()
    results = run(lambda given, task: (given, task), shared, iter(range(n_tasks)), n_jobs)
    assert results == [(shared, task) for task in range(n_tasks)]


def test_a_single_task_runs_inline_with_every_thread():
    [seen] = run(lambda *_: (threading.current_thread(), thread_count()), None, [None], 3)
    assert seen == (threading.current_thread(), 3)


def test_unordered_results_pass_a_slow_task():
    go = threading.Event()
    with open_runner(2, None) as runner:
        results = runner.map(lambda _, task: task or go.wait(30), None, range(20), ordered=False)
        assert list(islice(results, 19)) == list(range(1, 20))
        go.set()
        assert list(results) == [True]


@pytest.mark.parametrize("ordered", [True, False])
def test_an_endless_stream_is_drawn_only_a_little_ahead(ordered):
    tasks = count()
    with open_runner(2, None) as runner:
        results = runner.map(lambda _, task: time.sleep(0.05 * (task == 0)), None, tasks, ordered=ordered)
        assert len(list(islice(results, 10))) == 10
    assert next(tasks) <= 10 + 5


def test_threads_are_divided_and_the_last_job_gets_them_all():
    together = threading.Barrier(2, timeout=30)

    def work(_, is_long):
        share = thread_count()
        together.wait()
        if is_long:
            wait_until(lambda: thread_count() == 5)
        return share

    assert sorted(run(work, None, [True, False], 5)) == [2, 3]


@pytest.mark.parametrize(("available", "size"), [(100e9, 1.5e9), (100e6, 60e6), (100e6, 1e9)])
def test_jobs_too_big_to_share_run_one_by_one_with_every_thread(monkeypatch, available, size):
    monkeypatch.setattr(machine, "available_memory", lambda: available)
    log = []

    def work(_, task):
        log.append(task)
        time.sleep(0.005)
        log.append(task)
        return thread_count()

    assert run(work, None, range(3), memory=lambda _: size) == [2, 2, 2]
    assert log == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_or_ctrl_c_surfaces_at_once_and_stops_the_rest(error):
    started, stopped = [], threading.Event()

    def work(_, task):
        assert threading.current_thread().daemon  # Or the process could not exit until the job ended.
        started.append(task)
        if task == 1:
            wait_until(lambda: 0 in started)
            if error is ZeroDivisionError:
                raise error
            signal.raise_signal(signal.SIGINT)  # In this thread, so it does not wake the waiting one.
        with pytest.raises(CancelledError):
            wait_until(lambda: thread_count() == 0)
        stopped.set()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(error):
            run(work, None, range(9))
    finally:
        signal.signal(signal.SIGINT, before)
    assert stopped.wait(30)
    assert sorted(started) == [0, 1]


def test_zero_jobs_are_refused():
    with pytest.raises(BlendError, match="at least 1"):
        run(max, 0, [], 0)


@pytest.mark.parametrize(
    ("line", "place", "limit", "usage", "cached"),
    [
        ("0::/pod/job", "pod", "memory.max", "memory.current", "inactive_file"),
        (
            "4:memory:/docker/1",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
        ),
    ],
)
def test_a_containers_limit_decides_the_refusal(tmp_path, monkeypatch, line, place, limit, usage, cached):
    files = {
        limit: 90_000_000,
        usage: 50_000_000,
        "memory.stat": f"anon 1\n{cached} 20000000",
        "job/memory.max": "max",
    }
    (tmp_path / place / "job").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / place / name).write_text(f"{text}\n")
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUP_ROOT", tmp_path)
    assert available_memory() == 60_000_000
    require_memory(60e6, "Training")
    with pytest.raises(BlendError, match=r"Training needs about 2\.5 GB of memory, and 60 MB is available"):
        require_memory(2.5e9, "Training")

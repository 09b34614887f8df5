import os
import signal
import threading

import pytest

from base_models.core.errors import BlendError
from base_models.core.threads import core_count, parallel_map, serial_blas, thread_budget, thread_count


@pytest.mark.parametrize("n_jobs", [None, -1])
def test_none_and_minus_one_mean_every_thread_that_is_allowed(n_jobs):
    with thread_budget(n_jobs):
        assert thread_count() == core_count()
    with thread_budget(7), thread_budget(n_jobs):
        assert thread_count() == 7


@pytest.mark.parametrize("n_jobs", [0, -2, 1.5, "2"])
def test_any_other_number_of_jobs_is_refused(n_jobs):
    with pytest.raises(BlendError, match="at least 1, or -1"), thread_budget(n_jobs):
        pass


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_pool_and_the_blas_lock_work_in_a_forked_child():
    with thread_budget(3):
        parallel_map(abs, range(9))
        with serial_blas._lock:  # As if another thread held it at that moment.
            if not (child := os.fork()):
                status = 1
                try:
                    signal.alarm(20)
                    with serial_blas:
                        status = parallel_map(abs, [-1, -2, -3]) != [1, 2, 3]
                finally:
                    os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_a_map_takes_up_the_threads_that_its_job_gains():
    done, both = [], threading.Barrier(2, timeout=20)

    def work(task):
        if task >= 2:
            both.wait()
        done.append(task)
        return -task

    with thread_budget(lambda: 2 if len(done) >= 2 else 1):
        assert parallel_map(work, range(4)) == [0, -1, -2, -3]

import os
import signal

import pytest

from base_models.core.threads import parallel_map, serial_blas, thread_budget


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

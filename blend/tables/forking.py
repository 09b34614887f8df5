"""Refusing to work in a forked process where polars would hang.

polars starts its thread pools once, at their first use, and has no way to restart them. A process forked
after that inherits the pools without their threads, so its first query waits for ever.
"""

import os
import sys
import threading
from functools import cache
from pathlib import Path

import polars as pl

from base_models.core import BlendError

_IMPORTING_PROCESS = os.getpid()
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC.
_TRIAL_SECONDS = 2.0  # The trial query takes milliseconds where polars works.


def require_working_polars() -> None:
    """Raise a `BlendError` if this process was forked after its parent had used polars.

    Only the first call in a process takes any time. In a forked process it starts polars' threads.
    """
    trial = _trial_query(os.getpid())
    if trial and trial.is_alive():
        raise BlendError(
            "This process was forked after its parent had used polars, which hangs in such a process. "
            'Start workers with multiprocessing.get_context("spawn") or "forkserver", or fork first and '
            "load, train and predict afterwards."
        )


@cache
def _trial_query(pid: int) -> threading.Thread | None:
    """In a forked process, a thread that has had time to read a tiny CSV, which needs every pool."""
    if not _is_forked(pid):
        return None
    trial = threading.Thread(target=pl.read_csv, args=[b"x\n1"], daemon=True)
    trial.start()
    trial.join(_TRIAL_SECONDS)
    return trial


def _is_forked(pid: int) -> bool:
    # Linux also knows of a fork that came before this module was imported.
    stat = Path("/proc/self/stat")
    if sys.platform == "linux" and stat.exists():
        flags = int(stat.read_bytes().rpartition(b")")[2].split()[6])
        if flags & _FORKED_WITHOUT_EXEC:
            return True
    return pid != _IMPORTING_PROCESS

import os
import subprocess
import sys

import polars as pl
import pytest

from blend.tables import forking

# Each case runs in a process of its own, which forks the child under test. They run side by side.
SCRIPT = """
import os, signal, sys
import polars as pl
from base_models.core.errors import BlendError  # Also loads numba, once for all cases.

def import_blend():
    import blend.tables.forking

def child():
    from blend.tables import forking
    forking._TRIAL_SECONDS = 20 if case == "unused" else 0.3
    try:
        forking.require_working_polars()
    except BlendError as error:
        return "refused" if "spawn" in str(error) else error
    return pl.read_csv(b"x\\n2\\n1").sort("x").item(0, 0)

CASES = {
    "unused": [import_blend, lambda: pl.DataFrame({"x": [1]})],
    "query": [import_blend, lambda: pl.Series([2, 1]).sort()],
    "schema": [import_blend, lambda: pl.read_parquet_schema(sys.argv[1])],
    "query-before-import": [lambda: pl.Series([2, 1]).sort()],
}
for case, steps in CASES.items():
    if not os.fork():
        for step in steps:
            step()
        if not os.fork():
            signal.alarm(30)
            os.write(1, f"{case}={child()} ".encode())
        os._exit(0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux knows of a fork before the import")
def test_a_forked_child_works_or_is_refused(tmp_path):
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "x.parquet")
    command = [sys.executable, "-c", SCRIPT, tmp_path / "x.parquet"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=90)
    expected = {"unused=1", "query=refused", "schema=refused", "query-before-import=refused"}
    assert set(finished.stdout.split()) == expected, finished.stderr


def test_a_process_that_was_not_forked_runs_no_query():
    forking.require_working_polars()
    assert forking._trial_query(os.getpid()) is None

"""What the benchmarks share: measuring a child process, and printing Markdown rows."""

import json
import os
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np


class Run(NamedTuple):
    seconds: float
    peak_gb: float
    result: dict


def measure(*arguments, environment=None):
    """Run Python with `arguments` and no job cache. It must print one JSON object."""
    environment = os.environ | {"BLEND_CACHE_GB": "0"} | (environment or {})
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(time.perf_counter() - started, peak_bytes / 1e9, json.loads(output or "{}"))


def run_blend(*arguments):
    return measure("-m", "blend", *arguments, "--json")


def rmse(predictions, table):
    return float(np.sqrt(np.mean((np.asarray(predictions) - table["rating"].to_numpy()) ** 2)))


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)

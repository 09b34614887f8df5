import subprocess
import sys
from contextlib import contextmanager

import pytest

# The parent imports the libraries once, and forks a child for each line of code it is sent.
FORKER = """
import os, signal, sys
import numpy as np
from blend.storage import artifact, atomic, cache

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def die_at_step(step):
    steps = iter(range(step))
    changes = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod"}
    sys.addaudithook(lambda event, _: event in changes and next(steps, None) is None and die())

artifact.manifest_text({}, "", {})
cache.fingerprint(np.ones(1))  # These two fill caches that every child would fill again.
for line in sys.stdin:
    children = []
    for code in eval(line):
        if not (pid := os.fork()):
            exec(code)
            os._exit(0)
        children.append(pid)
    print([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children], flush=True)
"""


@pytest.fixture(scope="session")
def in_processes():
    """Run each snippet in a process of its own, all at once, and give their exit codes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", FORKER], **pipes) as forker:

        def run(*snippets):
            print(repr(snippets), file=forker.stdin, flush=True)
            return [int(code) for code in forker.stdout.readline().strip("[]\n").split(",")]

        yield run


@pytest.fixture
def full_disk():
    """Within this context, the system refuses to let a file grow past 20 kB."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limited():
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited

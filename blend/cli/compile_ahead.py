"""A second process for a first run. numba compiles one kernel at a time, which leaves the other cores idle.

The command works forwards, while that process compiles what it will need last. They share the disk cache.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import blend
from blend.cli.lean_imports import import_lightgbm_alone


@contextmanager
def compiling_ahead(rehearse: Callable[[], None], jobs: int | None) -> Iterator[None]:
    """Run `rehearse` in a process of its own once a kernel is missing, and stop it on leaving."""
    from multiprocessing import get_context

    from numba.core.event import Listener, install_listener

    from base_models.core import core_count

    helper = get_context("spawn").Process(target=_quietly, args=[rehearse], daemon=True)

    class OnMissingKernel(Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if helper.pid is None and (core_count() if jobs in (None, -1) else jobs) != 1:
                with suppress(OSError):
                    helper.start()

        def on_end(self, _: object) -> None:
            pass

    try:
        with install_listener("numba:compile", OnMissingKernel()):
            yield
    finally:
        if helper.pid is not None:
            helper.terminate()
            helper.join()


def rehearse_training() -> None:
    from blend.api.rehearsal import train_later_stages

    import_lightgbm_alone()
    train_later_stages()


def rehearse_scoring(artifact: Path) -> None:
    from blend.serving.compiling import score_backwards

    score_backwards(blend.load(artifact, n_jobs=1).fitted.ensemble)


def _quietly(rehearse: Callable[[], None]) -> None:
    """The command meets any fault, or Ctrl-C, for itself, and reports it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(Exception):
        rehearse()

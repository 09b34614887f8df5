"""Where jobs run: on this machine's threads, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from base_models.core import BlendError
from blend.runners.local import LocalRunner
from blend.runners.runner import Runner

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["Runner", "open_runner"]


@contextmanager
def open_runner(n_jobs: int | None = None, scheduler: "str | Client | None" = None) -> Iterator[Runner]:
    """A runner on `n_jobs` local threads (None or -1 for all), or on the workers of a Dask `scheduler`."""
    if scheduler is None:
        yield LocalRunner(n_jobs)
        return
    try:
        from blend.runners.cluster import connect
    except ImportError as error:
        raise BlendError(f"A scheduler needs Dask ({error}). Install 'rating-blend[cluster]'.") from None
    with connect(scheduler) as runner:
        yield runner

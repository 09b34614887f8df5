"""Importing libraries without the optional ones that they would bring in, and that a command never uses."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path


def import_numba_alone() -> None:
    """numba imports PyYAML for a file of settings, whether or not there is one."""
    if not Path(".numba_config.yaml").exists():
        with _hiding("yaml"):
            import_module("numba")


def import_lightgbm_alone() -> None:
    """What LightGBM imports for its estimators and plots takes a second.

    It then lacks them for the rest of the process, so this does nothing where a user's model may run.
    """
    from base_models.core.component import has_users_own
    from blend.stackers.gbdt import missing_trees

    if not has_users_own():
        with _hiding("dask", "matplotlib", "pandas", "pyarrow", "sklearn"):
            missing_trees()


@contextmanager
def _hiding(*names: str) -> Iterator[None]:
    hidden = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # Importing None raises ImportError.
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]

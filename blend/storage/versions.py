"""Which code produced a result."""

import hashlib
import inspect
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import CodeType, FunctionType

import numpy as np

import base_models
from base_models.core.component import Component

_LIBRARIES = "rating-blend", "numpy", "scipy", "numba", "polars", "scikit-learn", "lightgbm"
_OWN_PACKAGES = "base_models", "blend"


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


@cache
def source_version() -> str:
    """A hash of the sources of `base_models` and `blend`."""
    digest = hashlib.sha256()
    for package in Path(base_models.__file__).parent, Path(__file__).parents[1]:
        for file in sorted(package.rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def code_version(component: object) -> str | None:
    """A hash of the code behind a component, or None if a user's class has no source to read."""
    try:
        parts = [source_version(), repr(library_versions()), *_user_code(component, set())]
    except (OSError, TypeError, ValueError):
        return None
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _user_code(thing: object, seen: set[int]) -> Iterator[str]:
    """The modules that define a user's classes, and the helpers and constants that their methods name."""
    thing = getattr(thing, "py_func", None) or getattr(thing, "__func__", thing)  # Kernels, static methods.
    if isinstance(thing, int | float | str | None):
        yield repr(thing)
        return
    if id(thing) in seen:
        return
    seen.add(id(thing))
    parts: list[object] = []
    if isinstance(thing, Component):
        parts = [*type(thing).__mro__, *_components_in(list(thing.settings().values()))]
    elif isinstance(thing, type) and issubclass(thing, Component) and not _is_ours(thing):
        yield inspect.getsource(sys.modules.get(thing.__module__, thing))
        parts = [member for name, member in vars(thing).items() if not name.startswith("__")]
    elif isinstance(thing, FunctionType) and not _is_ours(thing):
        # The file may have been edited since its import, so the loaded code counts as well as the source.
        parts = [thing.__code__, *(thing.__defaults__ or ())]
        parts += [thing.__globals__.get(name) for name in _names_in(thing.__code__)]
        parts += [cell.cell_contents for cell in thing.__closure__ or ()]
    elif isinstance(thing, CodeType):
        yield thing.co_code.hex() + repr(thing.co_names)
        parts = list(thing.co_consts)
    elif isinstance(thing, np.ndarray | np.generic):
        yield hashlib.sha256(thing.tobytes()).hexdigest()
    elif isinstance(thing, tuple):
        parts = list(thing)
    for part in parts:
        yield from _user_code(part, seen)


def _is_ours(thing: type | FunctionType) -> bool:
    return str(thing.__module__).partition(".")[0] in _OWN_PACKAGES


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            yield from _names_in(nested)


def _components_in(value: object) -> Iterator[Component]:
    if isinstance(value, Component):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _components_in(item)

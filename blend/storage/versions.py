"""Which code produced a result."""

import hashlib
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import base_models
from base_models.core import Component

_LIBRARIES = "rating-blend", "numpy", "scipy", "numba", "polars", "scikit-learn", "lightgbm"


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


def code_version(component: Component) -> str | None:
    """A hash of the code behind a component, or None if it uses an outside class with no `cache_version`."""
    parts: list[object] = [source_version(), library_versions()]
    for kind in (type(each) for each in _components_in(component)):
        # An inherited version says nothing about the code that the subclass adds.
        if not kind.is_built_in() and vars(kind).get("cache_version") is None:
            return None
        for base in kind.__mro__:
            if (declared := vars(base).get("cache_version")) is not None:
                # The file tells apart two scripts' classes, which are both in `__main__`.
                file = getattr(sys.modules.get(base.__module__), "__file__", None)
                parts.append((file, base.__qualname__, declared))
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _components_in(value: object) -> Iterator[Component]:
    """Every component in `value`, including those in another's settings."""
    if isinstance(value, Component):
        yield value
        value = value.settings()
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _components_in(item)

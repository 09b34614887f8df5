"""What is costly to derive from a trained blend, kept for as long as that blend lives."""

from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from base_models.core import serial_blas

Part = TypeVar("Part")
_prepared: WeakKeyDictionary[object, dict[object, Any]] = WeakKeyDictionary()


def prepared(owner: object, kind: object, make: Callable[[], Part]) -> Part:
    """The `kind` of part that belongs to `owner`. It is made at the first call."""
    made = _prepared.setdefault(owner, {})
    if kind not in made:
        with serial_blas:
            made[kind] = make()
    return cast(Part, made[kind])

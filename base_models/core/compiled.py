"""The one way that kernels are compiled.

Kernels are serial and release the GIL; `base_models.core.threads` runs them side by side on disjoint blocks.
One that scoring needs is given its output arrays, since allocating in a kernel slows compiling and loading.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from base_models.core.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# All of fastmath except the promises of no NaN and no infinity, so that divergence stays visible.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def _compile(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    dispatcher._cache = KernelCache(function)  # What `enable_caching` does, with our class.
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function of arrays and scalars on first use, and cache the machine code."""
    return _compile(function, fastmath=_FAST_MATH)


def exact_kernel(function: Function) -> Function:
    """A `kernel` that rounds every operation as numpy does."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """A small helper that is compiled into the kernels that call it."""
    return _compile(function, fastmath=_FAST_MATH, inline="always")

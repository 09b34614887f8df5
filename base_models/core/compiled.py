"""The one way that kernels are compiled.

Kernels are serial and release the GIL; `base_models.core.threads` runs them side by side on disjoint blocks.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from base_models.core.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# All of fastmath except the promises of no NaN and no infinity, so that divergence stays visible.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def _compile(
    function: Function, *, allocates: bool = False, callee: bool = False, **options: Any
) -> Function:
    jit = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=allocates, **options)
    dispatcher = jit(function)
    dispatcher._cache = KernelCache(function, callee)  # As `enable_caching` does, with our class.
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function of arrays and scalars on first use, and cache the machine code.

    It is given its output arrays, and only Python calls it. Both make it quick to load.
    """
    return _compile(function, fastmath=_FAST_MATH)


def exact_kernel(function: Function) -> Function:
    """A `kernel` that rounds every operation as numpy does."""
    return _compile(function)


def allocating_kernel(function: Function) -> Function:
    """A `kernel` that may make arrays, for which numba must start its runtime. Others like it may call it."""
    return _compile(function, allocates=True, callee=True, fastmath=_FAST_MATH)


def subroutine(function: Function) -> Function:
    """A `kernel` that other kernels may call. It must return no array, since it counts no references."""
    return _compile(function, callee=True, fastmath=_FAST_MATH)


def inlined(function: Function) -> Function:
    """A small `subroutine` that is copied into the kernels that call it."""
    return _compile(function, callee=True, fastmath=_FAST_MATH, inline="always")

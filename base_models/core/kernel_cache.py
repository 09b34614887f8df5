"""The disk cache of compiled kernels.

numba's own cache watches only a kernel's file, although helpers and constants from other files are compiled
into the kernel. It also raises when its files are damaged or cannot be written. This one does neither.
"""

import hashlib
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite.binding import parse_assembly
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

# A pattern, because parsing every file would slow each start.
_IMPORT = re.compile(r"\n(?:from|import) ([\w.]+)(?: import (\([^)]*\)|.*))?")
_WORD = re.compile(r"\w+")


class KernelCache:
    """Valid while the kernel's module, and every module of ours that it imports, is unchanged."""

    def __init__(self, function: Callable[..., Any], callee: bool) -> None:
        self._function, self._callee = function, callee
        self._is_built_in = function.__module__.startswith(("base_models.", "blend."))
        self._stamp = numba.__version__, _hash_with_imports(function.__module__)  # Of the source as imported.

    @cached_property
    def _disk(self) -> Any:
        """Found on first use, since most runs need few of the kernels."""
        try:
            disk = FunctionCache(self._function)
        except (RuntimeError, OSError):  # Neither the package folder nor home is writable.
            return NullCache()
        disk._cache_file = _CheckedFiles(disk.cache_path, disk._impl.filename_base, self._stamp)
        if self._is_built_in:
            disk._impl.reduce = partial(_needed_parts, callee=self._callee)
            disk._impl.rebuild = _rebuilt
        return disk

    @property
    def cache_path(self) -> str | None:
        return cast(str | None, self._disk.cache_path)

    def load_overload(self, sig: object, target_context: Any) -> Any:
        if not self._is_built_in or self.cache_path is None:
            return self._disk.load_overload(sig, target_context)
        # numba would first register all that it can compile, which takes longer than loading every kernel.
        # Ours call nothing from there but its runtime.
        return self._disk._load_overload(sig, target_context)

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError):  # A full or read-only disk.
            self._disk.save_overload(sig, data)

    def flush(self) -> None:
        self._disk.flush()


def _needed_parts(compiled: Any, callee: bool) -> tuple[Any, ...]:
    """What numba saves, less two parts that are slow to load.

    The Python environments of the functions that the kernel calls import much of numba's compiler, and only
    code that handles Python objects reads them. The bitcode is for linking into a calling kernel. Without
    one, it only tells numba that the entry point exists.
    """
    (name, kind, (machine_code, bitcode)), *parts, _ = compiled._reduce()
    if not callee:
        entry = compiled.fndesc.llvm_cpython_wrapper_name
        bitcode = parse_assembly(f'define void @"{entry}"() {{ unreachable }}').as_bitcode()
    return (name, kind, (machine_code, bitcode)), *parts, ()


def _rebuilt(target_context: Any, parts: tuple[Any, ...]) -> Any:
    """Starting numba's runtime compiles it, so that is left until some machine code names it."""
    (_, _, (machine_code, _)), *_ = parts
    if b"NRT_" in machine_code:
        rtsys.initialize(target_context)
    return CompileResult._rebuild(target_context, *parts)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """A kernel's index and data files. A damaged or outdated one counts as missing."""

    def save(self, key: object, data: object) -> None:
        # The index is written first, so after a failed write it can name a file that holds older code.
        # Each file therefore says what it holds.
        payload = dumps((self._source_stamp, key, data))
        super().save(key, (zlib.crc32(payload), payload))

    def load(self, key: object) -> Any:
        with suppress(Exception):  # Damage surfaces as almost any type of error.
            checksum, payload = super().load(key)
            if checksum == zlib.crc32(payload):
                stamp, saved_key, data = pickle.loads(payload)
                if (stamp, saved_key) == (self._source_stamp, key):
                    return data
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}  # The next save replaces it.


@cache
def _hash_with_imports(module: str) -> str:
    """A hash of `module` and all that it imports, directly or not, from its package and `base_models`."""
    hashes: dict[str, str] = {}
    waiting = [module]
    while waiting:
        if (name := waiting.pop()) not in hashes:
            hashes[name], imported = _read_source(name, module.partition(".")[0])
            waiting += [each for each in imported if each in sys.modules]
    return hashlib.sha256(repr(sorted(hashes.items())).encode()).hexdigest()


@cache
def _read_source(module: str, package: str) -> tuple[str, list[str]]:
    """The hash of its file, and the names that it imports from those packages. Some are not modules."""
    file = getattr(sys.modules.get(module), "__file__", None)
    source, imported = Path(file).read_bytes() if file else b"", []
    for home, names in _IMPORT.findall("\n" + source.decode(errors="replace")):
        if home.partition(".")[0] in (package, "base_models"):
            imported += [home, *(f"{home}.{name}" for name in _WORD.findall(names))]
    return hashlib.sha256(source).hexdigest(), imported

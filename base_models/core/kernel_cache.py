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
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

# A pattern, because parsing every file would slow each start.
_IMPORT = re.compile(r"^(?:from|import) ([\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Valid while the kernel's module, and every module of ours that it imports, is unchanged."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = numba.__version__, _hash_with_imports(function.__module__)
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: object, target_context: Any) -> Any:
        if not self._py_func.__module__.startswith(("base_models.", "blend.")):
            return super().load_overload(sig, target_context)
        # numba would first register all that it can compile, which takes longer than loading every kernel.
        # Ours call nothing from there but its runtime.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError):  # A full or read-only disk.
            super().save_overload(sig, data)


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
    packages = module.partition(".")[0], "base_models"
    digests: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name not in digests and name.partition(".")[0] in packages:
            digests[name], imported = _read_source(file)
            waiting += imported
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@cache
def _read_source(file: str) -> tuple[str, list[str]]:
    """The file's hash, and the dotted names that it imports at the top level. Some are not modules."""
    source = Path(file).read_bytes()
    imported = []
    for module, names in _IMPORT.findall(source.decode(errors="replace")):
        imported += [module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(source).hexdigest(), imported

"""Finished jobs, kept so that a later run need not repeat them."""

import hashlib
import json
import math
import os
import re
import shutil
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import platformdirs
from filelock import FileLock
from numpy.typing import NDArray

from base_models.core import BlendError, State, flatten, parallel_map, restore
from blend.storage.atomic import PathLike
from blend.storage.versions import code_version as code_version

_SUFFIX = ".blend-job"
_ENTRY = re.compile(r"[0-9a-f]{64}(\.\w+)?\.blend-job")  # With the middle part, it is still being written.
_OWNERS_DIGITS = 16  # An entry's name starts with a hash of the users whose rows it came from.
_OWNERS_KEY = "users"
_TOTAL_FILE = ".blend-cache-bytes"
_KEPT_SHARE = 0.85  # Eviction lists the whole folder, so it makes room for many entries at once.


def fingerprint(*things: Any) -> str:
    """A SHA-256 of the contents of anything that `flatten` takes."""
    tree, arrays = flatten(things)
    layouts = [(array.dtype.descr, array.shape) for array in arrays]
    text = json.dumps([tree, layouts, parallel_map(_hash_array, arrays)])
    return hashlib.sha256(text.encode()).hexdigest()


def _hash_array(array: NDArray[Any]) -> str:
    return hashlib.sha256(array.ravel().view(np.uint8).data).hexdigest()


class JobCache:
    """A folder of results by key, bounded in size. It never fails a run: any trouble is a miss.

    `folder` defaults to $BLEND_CACHE_DIR or the user's cache folder, and `max_bytes` to $BLEND_CACHE_GB or
    5 GB. A key of None is never cached.
    """

    def __init__(self, folder: PathLike | None = None, max_bytes: float | None = None) -> None:
        place = folder or os.environ.get("BLEND_CACHE_DIR") or platformdirs.user_cache_dir("rating-blend")
        self.folder = Path(place).expanduser()
        self.max_bytes = _configured_bytes() if max_bytes is None else max_bytes
        self._owners = "0" * _OWNERS_DIGITS

    def for_users(self, ids: Iterable[str]) -> Self:
        """The cache, for jobs that come from the rows of these users. `forget` can then find them."""
        if self.enabled:
            self._owners = fingerprint(checksums := _checksums(ids))[:_OWNERS_DIGITS]
            if self.get(_OWNERS_KEY) is None:
                self.put(_OWNERS_KEY, checksums)
        return self

    def forget(self, ids: Iterable[str]) -> int:
        """Delete every job that may have come from one of these users, and return their number.

        Raises:
            BlendError: If one cannot be deleted.
        """
        forgotten, n_deleted = _checksums(ids), 0
        by_owners: dict[str, list[Path]] = defaultdict(list)
        try:
            for path in self.folder.iterdir() if self.folder.exists() and len(forgotten) else ():
                if _ENTRY.fullmatch(path.name):
                    by_owners[path.name[:_OWNERS_DIGITS]].append(path)
            for owners, paths in by_owners.items():
                checksums = self._load(record := self._path(_OWNERS_KEY, owners))
                if checksums is None or np.isin(forgotten, checksums).any():
                    for path in paths:
                        path.unlink(missing_ok=True)
                        n_deleted += path != record
        except OSError as error:
            raise BlendError(f"Cannot delete cached jobs in {self.folder}: {error.strerror}.") from None
        return n_deleted

    @property
    def enabled(self) -> bool:
        return self.max_bytes > 0

    def get(self, key: str | None) -> Any:
        """The value, or None."""
        return self._load(self._path(key)) if key is not None and self.enabled else None

    def _load(self, path: Path) -> Any:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as entry:
                if entry.zip.testzip() is not None:
                    return None
                tree, *arrays = (entry[f"arr_{position}"] for position in range(len(entry)))
            value = restore(State(json.loads(tree.tobytes()), arrays))
        except Exception:  # Damage surfaces as almost any type of error.
            return None
        with suppress(OSError):
            os.utime(path)
        return value

    def put(self, key: str | None, value: Any) -> None:
        """Keep `value` if it can be saved and there is room."""
        if key is None or not self.enabled:
            return
        with suppress(OSError, ValueError, TypeError, RecursionError):
            tree, arrays = flatten(value)
            self._store(self._path(key), [np.frombuffer(json.dumps(tree).encode(), np.uint8), *arrays])

    def _path(self, key: str, owners: str | None = None) -> Path:
        digest = hashlib.sha256(key.encode()).hexdigest()
        return self.folder / ((owners or self._owners) + digest[_OWNERS_DIGITS:] + _SUFFIX)

    def _store(self, path: Path, arrays: list[NDArray[Any]]) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Half of the free space is left for the artifact that the run is about to save.
        room = min(self.max_bytes * _KEPT_SHARE, shutil.disk_usage(self.folder).free / 2)
        if sum(array.nbytes for array in arrays) > room:
            return
        descriptor, name = tempfile.mkstemp(_SUFFIX, f"{path.stem}.", self.folder)  # Private to the user.
        try:
            with os.fdopen(descriptor, "wb") as file:
                np.savez(file, *arrays)
            with FileLock(self.folder / f"{_TOTAL_FILE}.lock", timeout=10):
                Path(name).replace(path)
                self._account_for(path.stat().st_size)
        finally:
            Path(name).unlink(missing_ok=True)

    def _account_for(self, n_bytes: int) -> None:
        """Keep a running total, which may overestimate, so that most puts need not list the folder."""
        descriptor = os.open(self.folder / _TOTAL_FILE, os.O_RDWR | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "r+b") as file:
            recorded = file.read()
            total = int(recorded) + n_bytes if recorded.isdigit() else math.inf
            if total > self.max_bytes:
                total = self._evict()
            file.seek(0)
            file.write(b"%020d" % total)
            file.truncate()

    def _evict(self) -> int:
        """Drop the least recently used entries, and return the bytes that remain."""
        entries = []
        for path in self.folder.iterdir():
            if _ENTRY.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    status = path.lstat()
                    entries.append((status.st_mtime_ns, status.st_size, path))
        total = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if total <= self.max_bytes * _KEPT_SHARE:
                break
            with suppress(OSError):
                path.unlink()
                total -= size
        return total


def _checksums(ids: Iterable[str]) -> NDArray[np.uint32]:
    return np.sort(np.fromiter((zlib.crc32(text.encode()) for text in ids), np.uint32))


def _configured_bytes() -> float:
    text = os.environ.get("BLEND_CACHE_GB") or "5"
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise BlendError(f"BLEND_CACHE_GB is {text!r}. Give a number of gigabytes, or 0 to turn the cache off.")

"""Outputs that appear whole or not at all, and never in place of an input."""

import glob
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock

from base_models.core import BlendError
from blend.storage.layout import belongs_to_artifact, is_artifact
from blend.storage.permissions import PRIVATE_FILE, PRIVATE_FOLDER, where_supported

PathLike = str | os.PathLike[str]

SCRATCH_SUFFIX = ".blend-partial"
_IN_USE = ".in-use"


@contextmanager
def replacing(path: PathLike, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield a temporary path with the same file name, which becomes `path` if the block succeeds."""
    check_output(path, inputs)
    target = real_path(path)
    with explaining_write_errors(path), scratch_beside(target) as scratch:
        temporary = scratch / Path(path).name
        if target.exists():  # So that a private file stays private even where `chmod` is refused.
            temporary.touch(target.stat().st_mode & 0o777 | PRIVATE_FILE)
        yield temporary
        flush(temporary)
        with suppress(FileNotFoundError), where_supported():
            shutil.copymode(target, temporary)
        commit(temporary, target)


def check_output(path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Refuse a file that cannot be written, or whose writing would harm one of `inputs`."""
    with explaining_write_errors(path):
        target = real_path(path)
        if target.is_dir():
            raise BlendError(f"The output {path} is a folder. Name a file.")
        if target.exists() and not target.is_file():
            raise BlendError(f"The output {path} is a device or a pipe. Name an ordinary file.")
        check_place(path, inputs)


def check_place(path: PathLike, inputs: Iterable[object]) -> None:
    """The checks that a file and an artifact share. Of `inputs`, only paths count."""
    target = real_path(path)
    for source in (real_path(item) for item in inputs if isinstance(item, str | os.PathLike)):
        if _same(source, target):
            raise BlendError(f"The output {path} is also an input. Choose another name.")
        if any(_same(source, parent) for parent in target.parents) and not is_artifact(source):
            raise BlendError(f"The output {path} lies in the input folder {source}. Choose a place outside.")
    if belongs_to_artifact(target):
        raise BlendError(f"The output {path} would damage the artifact it lies in. Choose another name.")
    folder = next(place for place in (target, *target.parents) if place.is_dir())
    blocker = next(place for place in target.parents if place.exists())
    if not blocker.is_dir():
        raise BlendError(f"Cannot write {path}: {blocker} is a file, not a folder.")
    if not os.access(folder, os.W_OK):
        raise BlendError(f"Cannot write {path}: the folder {folder} is not writable. Choose another place.")


def real_path(path: PathLike) -> Path:
    """Links are followed, so an output is written where its link points."""
    return Path(os.path.realpath(Path(path).expanduser()))


def _same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


@contextmanager
def explaining_write_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BlendError:
        raise
    except Exception as error:
        # polars and xlsxwriter wrap the system's error in types of their own.
        if not isinstance(error, OSError) and not any(mark in str(error) for mark in ("os error", "[Errno")):
            raise
        reason = getattr(error, "strerror", None) or error
        raise BlendError(f"Cannot write {path}: {reason}. Free some space or choose another place.") from None


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """A hidden, private folder on `target`'s file system. It is locked while its writer lives."""
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name[:48]}."
    for leftover in target.parent.glob(f"{glob.escape(prefix)}*{SCRATCH_SUFFIX}"):
        _remove_if_abandoned(leftover)
    scratch = Path(tempfile.mkdtemp(SCRATCH_SUFFIX, prefix, target.parent))
    try:
        with FileLock(scratch / _IN_USE):
            (scratch / "new").mkdir(PRIVATE_FOLDER)
            yield scratch / "new"
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _remove_if_abandoned(scratch: Path) -> None:
    with suppress(OSError):  # A held lock raises TimeoutError, which is one.
        # Without "new", its writer may be just about to take the lock.
        if (scratch / "new").exists() or time.time() - scratch.stat().st_mtime > 60:
            with FileLock(scratch / _IN_USE, blocking=False):
                pass
            shutil.rmtree(scratch)


def commit(finished: Path, target: Path) -> None:
    """Rename in one step that outlasts a power cut."""
    finished.replace(target)
    flush(target.parent)


def flush(path: Path) -> None:
    """Force a file, or a folder's list of names, onto the disk."""
    # Windows cannot open a folder, and some mounts cannot sync one.
    with where_supported() if path.is_dir() else nullcontext():
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

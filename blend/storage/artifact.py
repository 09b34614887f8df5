"""Saving and loading an artifact folder.

Each save has a data folder of its own that never changes, and the manifest names the current one.
Renaming the manifest is therefore the one step that switches versions, and readers need no lock.
"""

import io
import json
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32  # The standard library's doubles the work of a load.

from base_models.core import BlendError, State, flatten, parallel_map, restore
from blend.storage import atomic
from blend.storage.atomic import PathLike
from blend.storage.layout import DATA_FILE, DATA_FOLDER, LOCK, MANIFEST, STATE, data_folders, is_artifact
from blend.storage.manifest import FORMAT_VERSION, damaged, manifest_text, require_plain, unreadable
from blend.storage.manifest import read_manifest as read_manifest
from blend.storage.permissions import PRIVATE_FILE, PRIVATE_FOLDER, copy_permissions
from blend.storage.upgrades import upgraded

# Every mapping holds a file descriptor, so small arrays are simply read.
_MAPPED_FROM_BYTES = 1 << 20
_N_READERS = 2  # Not by the cores: they may wait on a disk, and counting those takes longer than most loads.


def check_artifact_target(folder: PathLike, inputs: Iterable[object] = ()) -> None:
    """Refuse anything but a new name, an empty folder, or an artifact that is not one of `inputs`."""
    with atomic.explaining_write_errors(folder):
        atomic.check_place(folder, inputs)
        target = atomic.real_path(folder)
        if not target.exists():
            return
        if not target.is_dir():
            raise BlendError(f"{folder} is a file, and an artifact is a folder. Choose another name.")
        names = [entry.name for entry in target.iterdir()]
        occupied = any(name != LOCK and not name.endswith(atomic.SCRATCH_SUFFIX) for name in names)
        if occupied and not is_artifact(target):
            raise BlendError(
                f"{folder} holds other files and is not an artifact. Choose a new or empty folder."
            )


def write_artifact(
    folder: PathLike,
    content: Any,
    description: Mapping[str, Any],
    *,
    shared: Mapping[str, object] | None = None,
    inputs: Iterable[object] = (),
) -> None:
    """Save anything that `flatten` takes, with `description` in the manifest.

    However often `content` refers to an object in `shared`, it is stored once and loads as one object.
    A new artifact is private, and one that is saved over keeps its permissions.
    """
    check_artifact_target(folder, inputs)
    common = flatten(dict(shared or {}))
    own = flatten(content, _with_arrays(shared or {}, common.arrays), allow_pickle=True)
    trees = {"shared": common.tree, "n_shared_arrays": len(common.arrays), "content": own.tree}
    files: dict[str, bytes | NDArray[Any]] = {STATE: json.dumps(trees).encode()}
    files |= {f"{position}.npy": array for position, array in enumerate(common.arrays + own.arrays)}

    with _staging(folder) as staged:
        data = staged / f"data-{secrets.token_hex(8)}.v{FORMAT_VERSION}"
        data.mkdir(PRIVATE_FOLDER)
        checksums = parallel_map(lambda name: _write_file(data / name, files[name]), list(files))
        text = manifest_text(description, data.name, dict(zip(files, checksums, strict=True)))
        _write_file(staged / MANIFEST, text.encode())
        _publish(data, atomic.real_path(folder), keep_permissions=True)


def copy_artifact(source: PathLike, target: PathLike) -> None:
    """Copy an artifact byte for byte, whole or not at all, and verify the copy. No model is built.

    The copy gets the source's permissions, less any that an existing `target` lacks.
    """
    check_artifact_target(target, [source])
    origin, place = atomic.real_path(source), atomic.real_path(target)
    while True:
        manifest = verify_artifact(source)
        limit = origin.stat().st_mode & (place.stat().st_mode if place.exists() else 0o777)
        with _staging(target) as staged:
            data = staged / manifest["data_folder"]
            data.mkdir(PRIVATE_FOLDER)
            try:
                for name in MANIFEST, *(f"{data.name}/{file}" for file in manifest["checksums"]):
                    (staged / name).touch(PRIVATE_FILE)
                    shutil.copyfile(origin / name, staged / name)
                    atomic.flush(staged / name)
                verify_artifact(staged)
                # The contents are limited too, in case an existing folder's mode cannot be changed.
                _share_like(origin, data, limit)
            except (FileNotFoundError, BlendError):
                if read_manifest(source)["data_folder"] != data.name:
                    continue  # A save overtook this copy.
                raise BlendError(f"Cannot write {target}: the copy did not match. Check the disk.") from None
            copy_permissions(origin, place if place.exists() else staged, limit)
            return _publish(data, place, keep_permissions=False)


def read_artifact(folder: PathLike, *, trust: bool = False) -> tuple[Any, dict[str, Any]]:
    """The content and the manifest. Large arrays are copy-on-write maps of their files."""
    return _read_checked(folder, lambda manifest: _read_content(folder, manifest, trust))


def verify_artifact(folder: PathLike) -> dict[str, Any]:
    """The manifest, once every file has matched its checksum. No model is built."""
    return _read_checked(folder, lambda manifest: _read_files(folder, manifest, lambda *_: None))[1]


def _read_checked(folder: PathLike, read: Callable[[dict[str, Any]], Any]) -> tuple[Any, dict[str, Any]]:
    manifest = read_manifest(folder)
    while True:
        try:
            return read(manifest), manifest
        except FileNotFoundError as error:
            stale, manifest = manifest, read_manifest(folder)
            if manifest["data_folder"] == stale["data_folder"]:  # Otherwise a save overtook this load.
                raise damaged(folder, f"{Path(error.filename).name} is missing") from None
        except OSError as error:
            raise unreadable(folder, error) from None
        except BlendError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, EOFError) as error:
            raise damaged(folder, f"its contents make no sense ({error})") from None


def _with_arrays(shared: Mapping[str, object], arrays: list[NDArray[Any]]) -> dict[str, object]:
    """Name the shared objects' arrays too, since a model may keep one column of its history."""
    return {f"array {position}": array for position, array in enumerate(arrays)} | dict(shared)


@contextmanager
def _staging(folder: PathLike) -> Iterator[Path]:
    """A private folder in which to put a new version of `folder` together."""
    target = atomic.real_path(folder)
    # An existing folder may be a mount point, or the only writable place, so the work is done inside it.
    neighbour = target / MANIFEST if target.exists() else target
    with atomic.explaining_write_errors(folder), atomic.scratch_beside(neighbour) as staged:
        yield staged


def _share_like(artifact: Path, data: Path, limit: int = 0o777) -> bool:
    """Give staged `data` and its manifest the permissions of `artifact`'s own. False if a group is lost."""
    pairs = [(artifact / MANIFEST, data.parent / MANIFEST)]
    for old in [old for old in data_folders(artifact) if (old / STATE).exists()][:1]:
        pairs += [(old, data), *((old / STATE, file) for file in data.iterdir())]
    kept = [copy_permissions(model, path, limit) for model, path in pairs]
    return all(kept)


def _write_file(path: Path, content: bytes | NDArray[Any]) -> dict[str, int]:
    record = {"bytes": 0, "crc32": 0}
    path.touch(PRIVATE_FILE)
    with path.open("wb") as file:

        def write(chunk: bytes) -> None:
            record["bytes"] += file.write(chunk)
            record["crc32"] = crc32(chunk, record["crc32"])

        if isinstance(content, bytes):
            write(content)
        else:
            np.save(SimpleNamespace(write=write), content, allow_pickle=False)
    atomic.flush(path)
    return record


def _publish(data: Path, target: Path, *, keep_permissions: bool) -> None:
    atomic.flush(data)
    atomic.flush(data.parent)
    if not target.exists():
        try:
            atomic.commit(data.parent, target)
            return
        except OSError:
            if not (data.exists() and is_artifact(target)):  # Otherwise another save got there first.
                raise
    with FileLock(target / LOCK):
        if keep_permissions and not _share_like(target, data):
            raise BlendError(
                f"Cannot save over {target}: it is shared with a group that you are not in, which would lose "
                "access. Save as a member of that group, or set the folder's setgid bit with `chmod g+s`."
            )
        copy_permissions(data.parent / MANIFEST, target / LOCK)
        if (target / data.name) in data_folders(target):  # An earlier copy of this save, perhaps damaged.
            copy_permissions(data, target / data.name)
            for file in list(data.iterdir()):
                atomic.commit(file, target / data.name / file.name)
        else:
            atomic.commit(data, target / data.name)
        atomic.commit(data.parent / MANIFEST, target / MANIFEST)
        for old in data_folders(target):
            if old.name != data.name:
                _remove_data(old)


def _remove_data(data: Path) -> None:
    with suppress(OSError):  # The folder stays if it holds a file of the user's.
        for file in data.iterdir():
            if DATA_FILE.fullmatch(file.name):
                file.unlink()
        data.rmdir()


def _read_files(
    folder: PathLike, manifest: Mapping[str, Any], parse: Callable[[Path, bytes], Any]
) -> list[Any]:
    """The state, then the arrays in order. `parse` gets the path and start of each verified file."""
    checksums = manifest["checksums"]
    names = [STATE, *(f"{position}.npy" for position in range(len(checksums) - 1))]
    if not DATA_FOLDER.fullmatch(manifest["data_folder"]) or set(names) != set(checksums):
        raise damaged(folder, f"{MANIFEST} names files that are no part of it")
    data = atomic.real_path(folder) / manifest["data_folder"]
    require_plain(data, folder)
    with ThreadPoolExecutor(_N_READERS) as readers:
        paths = [data / name for name in names]
        return list(readers.map(lambda path: parse(path, _verify(path, checksums[path.name], folder)), paths))


def _read_content(folder: PathLike, manifest: Mapping[str, Any], trust: bool) -> Any:
    trees, *arrays = _read_files(folder, manifest, _parse)
    common, own = arrays[: trees["n_shared_arrays"]], arrays[trees["n_shared_arrays"] :]
    shared = restore(State(trees["shared"], common))
    return restore(
        upgraded(State(trees["content"], own), manifest), _with_arrays(shared, common), trust=trust
    )


def _verify(path: Path, record: Mapping[str, int], folder: PathLike) -> bytes:
    """Its first `_MAPPED_FROM_BYTES`, so that a smaller file is read only once."""
    require_plain(path, folder)
    if (size := path.stat().st_size) != record["bytes"]:
        raise damaged(folder, f"{path.name} has {size:,} bytes in place of {record['bytes']:,}")
    with path.open("rb") as file:
        checksum = crc32(start := file.read(min(size, _MAPPED_FROM_BYTES)))
        while chunk := file.read(1 << 18):
            checksum = crc32(chunk, checksum)
    if checksum != record["crc32"]:
        raise damaged(folder, f"{path.name} does not match its checksum")
    return start


def _parse(path: Path, start: bytes) -> Any:
    if path.name == STATE:
        return json.loads(path.read_bytes())
    if len(start) < _MAPPED_FROM_BYTES:
        return np.lib.format.read_array(io.BytesIO(start), allow_pickle=False)
    return np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))

"""`manifest.json`: what an artifact is, and the checksum of each of its files and of itself."""

import json
import stat
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from base_models.core import BlendError
from blend.storage.atomic import PathLike, real_path
from blend.storage.layout import FORMAT, MANIFEST, is_artifact
from blend.storage.versions import library_versions

FORMAT_VERSION = 2


def manifest_text(description: Mapping[str, Any], data: str, checksums: Mapping[str, Any]) -> str:
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "versions": library_versions()}
    tail = {"data_folder": data, "checksums": checksums}
    if taken := description.keys() & {*head, *tail, "manifest_crc32"}:
        raise ValueError(f"The manifest keeps these keys for itself: {sorted(taken)}.")
    # Sealed as a reader will see it: tuples as lists, keys as text.
    manifest = json.loads(json.dumps({**head, **description, **tail}))
    return json.dumps(manifest | {"manifest_crc32": _seal(manifest)}, indent=2) + "\n"


def read_manifest(folder: PathLike) -> dict[str, Any]:
    """The checked manifest. The artifact's other files are not read."""
    place = real_path(folder)
    try:
        if not place.exists():
            raise BlendError(f"There is no artifact at {folder}. Check the path, or train one first.")
        if not is_artifact(place):
            raise BlendError(f"{folder} is not an artifact. Name the folder that training wrote.")
        require_plain(place / MANIFEST, folder)
        text = (place / MANIFEST).read_bytes()
    except FileNotFoundError:
        raise damaged(folder, f"{MANIFEST} is missing") from None
    except OSError as error:
        raise unreadable(folder, error) from None
    try:
        manifest: dict[str, Any] = json.loads(text)
        version, seal = manifest["format_version"], manifest.pop("manifest_crc32", None)
        newer = version > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError):
        raise damaged(folder, f"{MANIFEST} is cut short or garbled") from None
    if newer:
        raise BlendError(
            f"The artifact {folder} has the newer format {version}, and this installation reads format "
            f"{FORMAT_VERSION}. Upgrade rating-blend."
        )
    if seal != _seal(manifest):
        raise damaged(folder, f"{MANIFEST} does not match its checksum")
    return manifest


def require_plain(path: Path, folder: PathLike) -> None:
    """A link could lead out of the artifact, and a pipe could block for ever."""
    mode = path.lstat().st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise damaged(folder, f"{path.name} is a link or a special file")


def damaged(folder: PathLike, fault: str) -> BlendError:
    return BlendError(f"The artifact {folder} is damaged: {fault}. Copy it afresh or train it again.")


def unreadable(folder: PathLike, error: OSError) -> BlendError:
    return BlendError(f"Cannot read the artifact {folder}: {error}.")


def _seal(manifest: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())

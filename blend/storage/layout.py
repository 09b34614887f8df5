"""The names that an artifact owns in its folder. Anything else there is the user's."""

import re
from pathlib import Path

FORMAT = "rating-blend artifact"
MANIFEST = "manifest.json"
LOCK = ".save.lock"
STATE = "state.json"
DATA_FOLDER = re.compile(r"data-[0-9a-f]{16}\.v\d+")
DATA_FILE = re.compile(r"\d+\.npy|state\.json")


def data_folders(folder: Path) -> list[Path]:
    """The current save's data, and any that a killed save left."""
    named = (entry for entry in folder.glob("data-*") if DATA_FOLDER.fullmatch(entry.name))
    return [entry for entry in named if entry.is_dir() and not entry.is_symlink()]


def is_artifact(folder: Path) -> bool:
    """True of a damaged artifact too, so that a new save can replace it."""
    if data_folders(folder):
        return True
    manifest = folder / MANIFEST
    if manifest.is_symlink() or not manifest.is_file():
        return False
    return f'"format": "{FORMAT}"'.encode() in manifest.read_bytes()


def belongs_to_artifact(path: Path) -> bool:
    if path.name in (MANIFEST, LOCK) and is_artifact(path.parent):
        return True
    return any(DATA_FOLDER.fullmatch(part) for part in path.parts)

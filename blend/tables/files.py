"""From a path to the files that hold its table: one file, or the parts in a folder or a zip."""

import gzip
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast
from urllib.parse import unquote

from base_models.core import BlendError

_PUBLISHED = (r"mv_\d+\.txt", r"combined_data_\d\.txt", r"u\.data", r"ratings?\.(csv|dat|tsv|parquet)")
_SPLIT = r"(?<![a-z])(?:split|train|test|val(?:id)?|dev|eval|holdout)(?:ing|ation)?(?:=[^/]*|(?![a-z]))"
_NOT_DATA = re.compile(r"(^|/)([._]|readme|licen[cs]e)|\.(md|crc|pdf|html)$", re.IGNORECASE)


@dataclass(frozen=True)
class Part:
    """A file on disk or in a zip."""

    name: str
    size: int
    open_raw: Callable[[], IO[bytes]]
    path: Path | None = None
    inner: str = ""
    """Its path within the folder or zip."""
    encoding: str | None = None

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
        """The bytes, unpacked if gzipped, and a function that gives the share read so far."""
        with self.open_raw() as raw:
            packed = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            stream = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if packed else raw
            yield stream, lambda: raw.tell() / max(self.size, 1)

    def start(self, size: int) -> bytes:
        with self.open() as (stream, _):
            return stream.read(size)


@contextmanager
def parts_of(path: Path) -> Iterator[list[Part]]:
    if path.is_dir():
        files = (file for file in path.rglob("*") if file.is_file())
        yield _choose(path, [_on_disk(file, file.relative_to(path).as_posix()) for file in files])
    elif not path.is_file():
        problem = "is a pipe or a device: save it as a file first" if path.exists() else "does not exist"
        raise BlendError(f"{path} {problem}.")
    elif (part := _on_disk(path)).start(4) != b"PK\x03\x04":
        yield [part]
    else:
        with zipfile.ZipFile(path) as archive:
            sizes = {entry.filename: entry.file_size for entry in archive.infolist() if not entry.is_dir()}
            if "[Content_Types].xml" in sizes:  # A workbook is a zip too.
                yield [part]
            elif any(entry.flag_bits & 1 for entry in archive.infolist()):
                raise BlendError(f"{path} has a password. Unpack it first.")
            else:
                parts = [Part(f"{path}/{n}", sizes[n], partial(archive.open, n), inner=n) for n in sizes]
                yield _choose(path, parts)


def _on_disk(path: Path, inner: str = "") -> Part:
    return Part(str(path), path.stat().st_size, lambda: path.open("rb"), path, inner)


def _choose(folder: Path, parts: list[Part]) -> list[Part]:
    """The current files of a Delta table, the ratings of a download, or else the parts of one table."""
    by_name = {part.inner: part for part in parts}
    is_delta = any("_delta_log/" in name for name in by_name)
    names = _delta_files(folder, by_name) if is_delta else [n for n in by_name if not _NOT_DATA.search(n)]
    if not names:
        raise BlendError(f"{folder} holds no table.")
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    files = {name: PurePosixPath(name).name.lower() for name in names}
    for pattern in _PUBLISHED:
        if found := [name for name in names if re.fullmatch(pattern, files[name])]:
            names = [name for name in names if "rating" in files[name]] if "rating" in pattern else found
            break
    # Parts differ only in numbers, hashes and `key=value` folders; train and test must not be joined.
    shapes = {re.sub(r"[^/]*=[^/]*/|[0-9a-f-]{8,}|[\d_ ()-]|\.(gz|snappy|zstd)", "", name) for name in names}
    if (len(shapes) > 1 and not is_delta) or len({str(re.findall(_SPLIT, n.lower())) for n in names}) > 1:
        listed = ", ".join(names if len(names) <= 5 else [*names[:3], "...", *names[-2:]])
        raise BlendError(f"{folder} holds several tables ({listed}). Give the path of one.")
    return [by_name[name] for name in names]


def _delta_files(folder: Path, parts: dict[str, Part]) -> list[str]:
    """The files that the log has added and not removed. Removed ones stay on disk until a vacuum."""
    logs = sorted(name for name in parts if re.search(r"_delta_log/\d{20}\.json$", name))
    usable = bool(logs) and [int(log[-25:-5]) for log in logs] == list(range(len(logs)))
    live: dict[str, bool] = {}
    for log in logs:
        for action in map(json.loads, parts[log].start(-1).splitlines()):
            for kind in action.keys() & {"add", "remove"}:
                live[log.rpartition("_delta_log/")[0] + unquote(action[kind]["path"])] = kind == "add"
                usable &= not action[kind].get("deletionVector")
    names = [name for name in live if live[name]]
    if not usable or set(names) - set(parts):
        raise BlendError(
            f"{folder} is not one Delta table with its whole log, all its files and no deletion vectors. "
            "Export the table as Parquet."
        )
    return names

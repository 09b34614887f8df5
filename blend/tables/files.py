"""From a path to the files that hold its table: one file, or the parts in a folder or a zip."""

import gzip
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast

from base_models.core.errors import BlendError

_PUBLISHED = (r"mv_\d+\.txt", r"combined_data_\d\.txt", r"u\.data", r"ratings?\.(csv|dat|tsv|parquet)")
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
        files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
        yield [_on_disk(files[name], name) for name in _choose(path, list(files))]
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
                yield [
                    Part(f"{path}/{name}", sizes[name], partial(archive.open, name), inner=name)
                    for name in _choose(path, list(sizes))
                ]


def _on_disk(path: Path, inner: str = "") -> Part:
    return Part(str(path), path.stat().st_size, lambda: path.open("rb"), path, inner)


def _choose(folder: Path, names: list[str]) -> list[str]:
    """The ratings of a MovieLens or Netflix download, or else the parts of one table."""
    names = sorted((name for name in names if not _NOT_DATA.search(name)), key=_in_number_order)
    if not names:
        raise BlendError(f"{folder} holds no table.")
    for pattern in _PUBLISHED:
        found = [name for name in names if re.fullmatch(pattern, PurePosixPath(name).name.lower())]
        if found:
            names = found
            break
    # Parts differ only in numbers, hashes and `key=value` folders; train and test must not be joined.
    shapes = {re.sub(r"[^/]*=[^/]*/|[0-9a-f-]{8,}|\d+", "", name) for name in names}
    parquet = all(name.endswith(".parquet") and not re.search("test|valid", name) for name in shapes)
    if len(shapes) > 1 and not parquet:
        listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
        raise BlendError(f"{folder} holds several tables ({listed}). Give the path of one.")
    return names


def _in_number_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)

"""Writing a stream of frames in the format that the path's extension names."""

import gzip
import io
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, cast

import polars as pl
from polars.io.plugins import register_io_source

from base_models.errors import BlendError
from blend.storage.atomic import replacing
from blend.tables.sources import Source
from blend.tables.workbook import flat, write_workbook

Writer = Callable[[Path, Iterator[pl.DataFrame]], None]


def write_table(
    path: str | os.PathLike[str],
    frames: pl.DataFrame | Iterable[pl.DataFrame],
    *,
    inputs: Iterable[Source] = (),
) -> int:
    """Write the frames one after another, whole or not at all, and return the number of rows.

    A bad extension, or a path that is one of `inputs`, is refused before any frame is asked for.
    """
    path = Path(path).expanduser()
    writer = next((writer for ending, writer in _WRITERS.items() if path.name.lower().endswith(ending)), None)
    if writer is None:
        raise BlendError(
            f"Cannot tell a format from the name {path}. End it with one of {', '.join(_WRITERS)}."
        )
    heights = []

    def counted() -> Iterator[pl.DataFrame]:
        for frame in [frames] if isinstance(frames, pl.DataFrame) else frames:
            heights.append(frame.height)
            yield frame
        if not heights:
            yield pl.DataFrame()

    paths = [Path(source).expanduser() for source in inputs if isinstance(source, str | os.PathLike)]
    with replacing(path, paths) as temporary:
        writer(temporary, counted())
    return sum(heights)


def _write_text(path: Path, frames: Iterator[pl.DataFrame], separator: str, packed: bool = False) -> None:
    with path.open("wb") as raw:
        file = cast(IO[bytes], gzip.GzipFile("", "wb", 1, raw, mtime=0)) if packed else raw
        with file:
            for number, frame in enumerate(frames):
                buffer = io.BytesIO()  # Through Python's own write, a full disk is a plain OSError.
                flat(frame).write_csv(buffer, include_header=number == 0, separator=separator)
                file.write(buffer.getbuffer())


def _write_json_lines(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    with path.open("wb") as file:
        for frame in frames:
            file.write(frame.write_ndjson().encode())


def _write_parquet(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    first = next(frames)
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            for frame in chain([first], frames):
                yield frame.cast(first.schema)
        except BaseException as error:
            failures.append(error)

    register_io_source(source, schema=first.schema).sink_parquet(path)
    if failures:
        raise failures[0]


_WRITERS: dict[str, Writer] = {
    ".csv": partial(_write_text, separator=","),
    ".tsv": partial(_write_text, separator="\t"),
    ".csv.gz": partial(_write_text, separator=",", packed=True),
    ".tsv.gz": partial(_write_text, separator="\t", packed=True),
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".xlsx": write_workbook,
}

"""Writing a stream of frames in the format that the path's extension names."""

import gzip
import io
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from base_models.core import BlendError
from blend.storage.atomic import check_output, replacing
from blend.tables.formulas import without_formulas
from blend.tables.workbook import flat, write_workbook

Writer = Callable[[Path, Iterator[pl.DataFrame]], None]


def write_table(
    path: str | os.PathLike[str],
    frames: pl.DataFrame | Iterable[pl.DataFrame],
    *,
    inputs: Iterable[object] = (),
    say: Callable[[str], None] | None = None,
) -> int:
    """Write the frames one after another, whole or not at all, and return the number of rows.

    A bad extension, or a path that is one of `inputs`, is refused before any frame is asked for.
    `say` is told once if cells had to be marked as text for spreadsheets.
    """
    path = Path(path).expanduser()
    writer = writer_for(path)
    is_text = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    n_rows, marked = 0, False

    def prepared() -> Iterator[pl.DataFrame]:
        nonlocal n_rows, marked
        frame = None
        for frame in [frames] if isinstance(frames, pl.DataFrame) else frames:
            n_rows += frame.height
            if is_text:
                frame, changed = without_formulas(flat(frame))
                marked |= changed
            yield frame
        if frame is None:
            yield pl.DataFrame()

    with replacing(path, inputs) as temporary:
        writer(temporary, prepared())
    if marked and say:
        say(f"Cells of {path} that look like formulas were written as text, with ' in front.")
    return n_rows


def check_table_output(path: str | os.PathLike[str], inputs: Iterable[object]) -> None:
    """Refuse, before any work, what `write_table` would."""
    check_output(path, inputs)
    writer_for(Path(path))


def writer_for(path: Path) -> Writer:
    """The writer for the format that the name ends in."""
    for ending, writer in _WRITERS.items():
        if path.name.lower().endswith(ending):
            return writer
    raise BlendError(f"Cannot tell a format from the name {path}. End it with one of {', '.join(_WRITERS)}.")


def _write_text(path: Path, frames: Iterator[pl.DataFrame], separator: str, packed: bool = False) -> None:
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw, mtime=0) if packed else raw as file:
        for number, frame in enumerate(frames):
            buffer = io.BytesIO()  # Through Python's own write, a full disk is a plain OSError.
            frame.write_csv(buffer, include_header=number == 0, separator=separator)
            file.write(buffer.getbuffer())


def _write_json_lines(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    with path.open("wb") as file:
        for frame in frames:
            file.write(flat(frame, keep_nested=True).write_ndjson().encode())


def _write_parquet(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    # polars cannot append to a Parquet file, but it can stream one from pieces on disk.
    with TemporaryDirectory(dir=path.parent) as folder:
        pieces = []
        for number, frame in enumerate(frames):
            piece = Path(folder, str(number))
            frame.write_ipc(piece, compression="lz4")
            pieces.append(pl.scan_ipc(piece, glob=False, hive_partitioning=False))
        pl.concat(pieces, how="vertical_relaxed", parallel=False).sink_parquet(path, row_group_size=1 << 17)


_WRITERS: dict[str, Writer] = {
    ".csv": partial(_write_text, separator=","),
    ".tsv": partial(_write_text, separator="\t"),
    ".csv.gz": partial(_write_text, separator=",", packed=True),
    ".tsv.gz": partial(_write_text, separator="\t", packed=True),
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".xlsx": write_workbook,
}

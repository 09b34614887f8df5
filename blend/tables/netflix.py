"""The Netflix Prize layout: a line `movie:`, then a line for each of its users."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import polars as pl

from blend.tables.chunk import Chunk
from blend.tables.delimited import Dialect
from blend.tables.text import Block

_START = re.compile(r"\s*\d+: *(\n\s*\d+: *)*(\n\s*(?P<row>.*)|$)")


def is_netflix(text: str) -> bool:
    return _START.match(text) is not None


def read_netflix(first: Block, rest: Iterator[Block], origin: str) -> Iterator[Chunk]:
    """Ratings (`user,rating,date`), the qualifying list (`user,date`) or the probe list (`user`)."""
    start = _START.match(first.text)
    cells = ((start and start["row"]) or ",,").split(",")
    names = ["user", "rating", "date"][: len(cells)]
    if len(cells) == 2 and len(cells[1].strip()) > 5:
        names = ["user", "date"]
    line, movie = 1, None
    for block in chain([first], rest):
        chunk, line = Dialect(",").parse(block, names, origin, line)
        if len(chunk):
            cell = chunk.frame["user"].str.strip_chars()
            is_movie = cell.str.ends_with(":").fill_null(False)
            movies = pl.when(is_movie).then(cell.str.strip_suffix(":")).forward_fill()
            item = movies.fill_null(pl.lit(movie, pl.String)).alias("item")
            frame = chunk.frame.select("user", item, *names[1:])
            movie = frame["item"][-1]
            yield replace(chunk, frame=frame, format="Netflix Prize").filter(~is_movie)

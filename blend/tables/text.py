"""From bytes to blocks of whole lines."""

import io
from collections.abc import Iterator
from typing import NamedTuple

from charset_normalizer import from_bytes

from base_models.core import BlendError
from blend.tables.files import Part

BLOCK_SIZE = 4 << 20
MAX_LINE = 4_000_000
_SAMPLE_SIZE = 4 << 20
_LONGEST_CELL = 1000  # In lines.


class Block(NamedTuple):
    text: str
    progress: float


def blocks(part: Part) -> Iterator[Block]:
    """The text of a file, with `\\n` for every line end, never cut inside a quoted cell."""
    with part.open() as (stream, progress), io.TextIOWrapper(stream, part.encoding) as lines:
        text = lines.read(BLOCK_SIZE).removeprefix("\ufeff")
        while text:
            pieces, quotes, size = [text], text.count('"') if '"' in text else 0, 0
            while len(pieces) == 1 or (quotes % 2 and len(pieces) < _LONGEST_CELL and size < MAX_LINE):
                pieces.append(line := lines.readline(MAX_LINE + 1))
                if len(line) > MAX_LINE:
                    raise BlendError(
                        f"{part.name} has a line of over {MAX_LINE:,} characters. Save it with a row a line."
                    )
                quotes, size = quotes + line.count('"'), size + len(line)
            yield Block("".join(pieces), progress())
            text = lines.read(BLOCK_SIZE)


def first_characters(part: Part, size: int) -> str:
    with part.open() as (stream, _), io.TextIOWrapper(stream, part.encoding) as lines:
        return lines.read(size).removeprefix("\ufeff")


def encoding_of(part: Part, legacy: str | None) -> str:
    """UTF-16 or UTF-8 if the text fits, since ids are no prose to judge by. Else `legacy` or Windows-1252."""
    sample = part.start(_SAMPLE_SIZE)
    while len(sample) > _SAMPLE_SIZE - 1000 and sample[-1] > 127:  # End on a whole character.
        sample = sample[:-2]
    names = ["utf_16", "utf_8", legacy or "cp1252"]
    matches = from_bytes(sample, cp_isolation=names, threshold=10, preemptive_behaviour=False)
    if not matches:
        raise BlendError(f"{part.name} is not a table in a known format, or it needs --encoding.")
    return next((name for name in names[:2] if name in (match.encoding for match in matches)), names[2])

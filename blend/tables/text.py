"""From bytes to blocks of whole lines."""

import io
from collections.abc import Iterator
from typing import NamedTuple

from charset_normalizer import from_bytes

from base_models.core.errors import BlendError
from blend.tables.files import Part

BLOCK_SIZE = 4 << 20
_SAMPLE_SIZE = 4 << 20
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]  # Of those that fit, the first: ids are no prose to judge by.
_LONGEST_CELL = 1000  # In lines.


class Block(NamedTuple):
    text: str
    progress: float


def blocks(part: Part) -> Iterator[Block]:
    """The text of a file, with `\\n` for every line end, never cut inside a quoted cell."""
    with part.open() as (stream, progress), io.TextIOWrapper(stream, _encoding(part)) as lines:
        text = lines.read(BLOCK_SIZE).removeprefix("\ufeff")
        while text:
            pieces = [text, lines.readline()]
            quotes = sum(piece.count('"') for piece in pieces if '"' in piece)
            while quotes % 2 and len(pieces) < _LONGEST_CELL:
                pieces.append(lines.readline())
                quotes += pieces[-1].count('"')
            yield Block("".join(pieces), progress())
            text = lines.read(BLOCK_SIZE)


def _encoding(part: Part) -> str:
    sample = part.start(_SAMPLE_SIZE)
    while len(sample) > _SAMPLE_SIZE - 1000 and sample[-1] > 127:  # End on a whole character.
        sample = sample[:-2]
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    if not matches:
        raise BlendError(f"{part.name} is not a table in a known format or encoding. Save it as UTF-8 CSV.")
    return min((match.encoding for match in matches), key=_ENCODINGS.index)

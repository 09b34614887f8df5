"""Seeds that depend on what a job is, never on when or where it runs."""

import zlib


def derive_seed(*parts: object) -> int:
    return zlib.crc32(repr(parts).encode()) >> 1

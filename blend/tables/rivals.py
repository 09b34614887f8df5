"""Checking the columns that were chosen by their names against their values and their rivals."""

import polars as pl

from base_models.core import BlendError
from blend.tables.chunk import Chunk
from blend.tables.names import Role, candidates, names_id_of, plain, role_of
from blend.tables.numbers import lenient_numbers
from blend.tables.times import fineness, holds_times

_SAMPLE_ROWS = 100_000


def choose(chunk: Chunk, role: Role, free: list[str], found: dict[Role, str]) -> list[str]:
    """The columns among `free` that could have the role. `found` has the roles that come before it."""
    if role == "time":
        return _times(chunk, free)
    if not (names := candidates(role, free)) or len(free) < 2:
        return names
    frame = chunk.frame.gather_every(len(chunk) // _SAMPLE_ROWS + 1)
    if role == "rating":
        return _ratings(frame, names, free, found)
    if len(names) > 1 or not plain(names[0]).endswith(("name", "title")):
        return names
    ids = [n for n in free if plain(n).endswith(("id", "key", "code")) and frame[n].is_duplicated().any()]
    ids = [name for name in ids if _determines(frame, name, names[0], 1.05)]
    return [name for name in ids if names_id_of(role, name)] or names + ids * (role == "item")


def check_author(chunk: Chunk, user: str, item: str) -> None:
    """An author may have written the review, or the item."""
    frame = chunk.frame.head(_SAMPLE_ROWS)
    if plain(user).startswith("author") and len(frame) and _determines(frame, item, user, 1.05):
        raise BlendError(
            f"Found no user column in {chunk.origin}: each item has one {user!r}, such as its writer. "
            "Add a column of who gave each rating, or name it with --user."
        )


def _ratings(frame: pl.DataFrame, names: list[str], free: list[str], found: dict[Role, str]) -> list[str]:
    """A column with one value for each item, or for each user, is an average if it has a rival."""
    numeric = [name for name in free if lenient_numbers(frame[name].head(1000)).drop_nulls().n_unique() > 1]
    numeric = [name for name in numeric if (role_of(name) or ("rating",))[0] == "rating"]
    if len(numeric) < 2:
        return names
    keys = [key for role, key in found.items() if role != "time" and len(frame) - frame[key].n_unique() >= 20]
    personal = [name for name in numeric if not any(_determines(frame, key, name) for key in keys)]
    if not personal or not set(names) & set(numeric) - set(personal):
        return names
    return candidates("rating", personal, loosest=1) or list(dict.fromkeys(personal + names))


def _times(chunk: Chunk, free: list[str]) -> list[str]:
    """A folder such as `day=3` may only say how the rows were filed, and a day beside a month is no time."""
    free = [name for name in free if plain(name) != "day" or "month" not in map(plain, free)]
    inner = [name for name in free if f"{name}=" not in chunk.file]
    if names := candidates("time", inner):
        return [max(names, key=lambda name: fineness(chunk.frame[name]))]
    names = [name for name in candidates("time", free) if holds_times(chunk.frame[name])]
    return names and names + [name for name in inner if holds_times(chunk.frame[name])]


def _determines(frame: pl.DataFrame, key: str, other: str, slack: float = 1) -> bool:
    """Whether each value of `key` goes with one value of `other`."""
    return frame[[key, other]].n_unique() <= slack * frame[key].n_unique()

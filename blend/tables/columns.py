"""`Columns`: which column holds the user, the item, the rating and the time."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from base_models.core.errors import BlendError, unknown_name
from base_models.core.ratings import DAY
from blend.tables.chunk import Chunk
from blend.tables.date_formats import DateOrder
from blend.tables.names import ROLES, Role, candidates, plain
from blend.tables.positions import assign_by_position
from blend.tables.times import sample_times

NO_COLUMN = "none"


@dataclass(frozen=True)
class Columns:
    """Each is a header name, a position from 1, or None to find it. `time="none"` ignores the dates."""

    user: str | None = None
    item: str | None = None
    rating: str | None = None
    time: str | None = None
    date_order: DateOrder | None = None

    def __post_init__(self) -> None:
        if self.date_order not in (None, *get_args(DateOrder)):
            raise unknown_name("--date-order", str(self.date_order), get_args(DateOrder))

    @property
    def name_both_ids(self) -> bool:
        return self.user is not None and self.item is not None

    def given(self) -> dict[Role, str]:
        return {role: str(name) for role in ROLES if (name := getattr(self, role)) is not None}


AUTOMATIC = Columns()


def ignores_time(options: Columns, remembered: Columns) -> bool:
    return str(options.time or remembered.time or "").lower() == NO_COLUMN


def find_columns(
    chunk: Chunk, options: Columns, remembered: Columns, need_rating: bool, ordered: bool = False
) -> dict[Role, str]:
    """The column of each role that the chunk has. If `ordered`, unknown names go by position."""
    given = options.given()
    undated = ignores_time(options, remembered)
    roles = [role for role in ROLES if role != "time" or not undated]
    found = {role: _named(chunk, role, name) for role, name in given.items() if role in roles}
    if len(set(found.values())) < len(found):
        raise BlendError("Two of --user, --item, --rating and --time name the same column.")
    if chunk.headed:
        _add_remembered(chunk, found, remembered, roles)
        _add_usual(chunk, found, [role for role in roles if role != "rating" or need_rating])
    if not chunk.headed or (ordered and "user" not in found and "item" not in found):
        found = assign_by_position(chunk, found, remembered.given(), need_rating, undated)
        if ordered and "time" not in found and "rating" in found and not undated:
            raise BlendError(
                f"With y, the columns of X are user, item and time, but {found['rating']!r} "
                "does not hold times. Leave it out, or name it as the time."
            )
    for role in ROLES[: 3 if need_rating else 2]:
        if role not in found:
            raise BlendError(
                f"Found no {role} column in {chunk.origin}, which has: "
                f"{', '.join(chunk.frame.columns[:30])}. Name it with --{role}."
            )
    return found


def _matches(name: str, names: list[str]) -> list[str]:
    return [name] if name in names else [other for other in names if plain(other) == plain(name)]


def _named(chunk: Chunk, role: Role, name: str) -> str:
    names = chunk.frame.columns
    if chunk.headed and len(matches := _matches(name, names)) == 1:
        return matches[0]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return names[int(name) - 1]
    if chunk.headed and not name.isdecimal():
        raise BlendError(f"--{role}, in {chunk.origin}: {unknown_name('column', name, names)}")
    lacks = "" if chunk.headed else " and no header"
    raise BlendError(
        f"--{role} {name}: {chunk.origin} has {len(names)} columns{lacks}. Give a position from 1."
    )


def _add_remembered(chunk: Chunk, found: dict[Role, str], remembered: Columns, roles: list[Role]) -> None:
    for role, name in remembered.given().items():
        free = [other for other in chunk.frame.columns if other not in found.values()]
        if role in roles and role not in found and len(matches := _matches(name, free)) == 1:
            found[role] = matches[0]


def _add_usual(chunk: Chunk, found: dict[Role, str], roles: list[Role]) -> None:
    for role in roles:
        names = candidates(role, (name for name in chunk.frame.columns if name not in found.values()))
        if role in found or not names:
            continue
        if len(names) > 1 and role != "time":
            choices = " or ".join(map(repr, names))
            raise BlendError(f"In {chunk.origin} the {role} could be {choices}. Choose with --{role}.")
        found[role] = names[0] if len(names) == 1 else max(names, key=lambda name: _fineness(chunk, name))


def _fineness(chunk: Chunk, name: str) -> tuple[int, bool]:
    """How finely a column tells time. Of two equally fine, numbers win: they are never ambiguous."""
    cells = chunk.frame[name]
    times = sample_times(cells)
    if times is None or not len(times):
        return -1, False
    return sum(bool(np.any(times % step)) for step in (DAY, 3600, 60)), str(cells[0]).isdecimal()

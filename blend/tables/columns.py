"""`Columns`: which column holds the user, the item, the rating and the time, and how to read them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import get_args

import numpy as np

from base_models.core import BlendError, Floats, unknown_name
from blend.tables.chunk import Chunk
from blend.tables.date_formats import DateOrder
from blend.tables.names import ROLES, Role, plain
from blend.tables.positions import assign_by_position
from blend.tables.rivals import check_author, choose

NO_COLUMN = NONE = "none"


@dataclass(frozen=True)
class Columns:
    """How to read a table. Whatever is None is worked out from the table.

    Args:
        user: The column of users, as a header name or a position from 1.
        item: The column of items, likewise.
        rating: The column of ratings, likewise, or "none" to take every row as an event.
        time: The column of times, likewise, or "none" to ignore dates.
        date_order: "day-first" or "month-first", for dates such as 01/02/2020.
        ordinal_time: Whether small numbers in the time column are an order, even if they look like years.
        unrated: The value that means "not rated", or several as a sequence or as text like "-1,99".
            "none" takes every other value as a rating, however odd. It is kept as text.
        encoding: The encoding of text files, such as "gbk".

    Raises:
        BlendError: If `date_order` is unknown, or `unrated` is neither numbers nor "none".
    """

    user: str | None = None
    item: str | None = None
    rating: str | None = None
    time: str | None = None
    date_order: DateOrder | None = None
    ordinal_time: bool = field(default=False, kw_only=True)
    unrated: str | float | Sequence[str | float] | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.date_order not in (None, *get_args(DateOrder)):
            raise unknown_name("--date-order", str(self.date_order), get_args(DateOrder))
        if self.unrated is not None:
            words = ",".join(map(str, np.ravel(np.array(self.unrated, object)))).lower().split(",")
            try:
                words = [NONE if word.strip() == NONE else f"{float(word):.15g}" for word in words if word]
            except ValueError:
                raise BlendError(f"--unrated takes numbers or none, not {self.unrated!r}.") from None
            object.__setattr__(self, "unrated", ",".join(dict.fromkeys(words)) or None)

    @property
    def markers(self) -> Floats:
        """The values that mean "not rated"."""
        return np.array([word for word in str(self.unrated).lower().split(",") if word != NONE], np.float32)

    @property
    def name_both_ids(self) -> bool:
        return self.user is not None and self.item is not None

    def given(self) -> dict[Role, str]:
        return {role: str(name) for role in ROLES if (name := getattr(self, role)) is not None}


AUTOMATIC = Columns()
_SPLIT = "If one column holds both the user and the item, split it in two."


def ignores_time(options: Columns, remembered: Columns) -> bool:
    return str(options.time or remembered.time or "").lower() == NO_COLUMN


def find_columns(
    chunk: Chunk, options: Columns, remembered: Columns, need_rating: bool | None, ordered: bool = False
) -> dict[Role, str]:
    """The column of each role that the chunk has. If `ordered`, unknown names go by position.

    With `need_rating` None, a rating column is looked for, but there may be none.
    """
    undated = ignores_time(options, remembered)
    unrated = str(options.rating or remembered.rating or "").lower() == NO_COLUMN
    roles = [role for role in ROLES if not {"time": undated, "rating": unrated}.get(role)]
    found = {role: _named(chunk, role, name) for role, name in options.given().items() if role in roles}
    if len(set(found.values())) < len(found):
        raise BlendError(f"Two of --user, --item, --rating and --time name the same column. {_SPLIT}")
    if chunk.headed:
        _add_remembered(chunk, found, remembered, roles)
        _add_usual(chunk, found, [role for role in roles if role != "rating" or need_rating is not False])
        if "user" in found and "item" in found and not options.user and not remembered.user:
            check_author(chunk, found["user"], found["item"])
    if not chunk.headed or (ordered and "user" not in found and "item" not in found):
        place = partial(assign_by_position, chunk, found, remembered.given(), undated=undated)
        if need_rating is None and not unrated:
            need_rating = ("rating" in remembered.given() and chunk.frame.width > 2) or "rating" in place(
                False
            )
        found = {role: name for role, name in place(bool(need_rating)).items() if role in roles}
        if ordered and "time" not in found and "rating" in found and not undated:
            raise BlendError(
                f"With y, the columns of X are user, item and time, but {found['rating']!r} "
                "does not hold times. Leave it out, or name it as the time."
            )
    needed = ROLES[: 3 if need_rating else 2]
    for role in needed:
        if role not in found:
            narrow = chunk.frame.width < (2 if need_rating is False else 3) and role != "rating"
            cure = f"Name it with --{role}. {_SPLIT * narrow}".strip()
            names = ", ".join(chunk.frame.columns[:30])[:500]
            raise BlendError(f"Found no {role} column in {chunk.origin}, which has: {names}. {cure}")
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
        free = [name for name in chunk.frame.columns if name not in found.values()]
        if role in found or not (names := choose(chunk, role, free, found)):
            continue
        if len(names) > 1:
            choices = " or ".join(map(repr, names[:5]))
            raise BlendError(f"In {chunk.origin} the {role} could be {choices}. Choose with --{role}.")
        found[role] = names[0]

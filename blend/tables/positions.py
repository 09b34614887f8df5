"""Tables with no header: user, item, rating, time, unless the values say otherwise."""

import numpy as np
import polars as pl

from base_models.core import BlendError, Doubles
from blend.tables.chunk import Chunk
from blend.tables.names import ROLES, Role
from blend.tables.numbers import lenient_numbers
from blend.tables.times import holds_times

_ADVICE = "Give positions from 1 with --user, --item, --rating and --time, or add a header."
_SAMPLE_ROWS = 5000


def assign_by_position(
    chunk: Chunk, given: dict[Role, str], remembered: dict[Role, str], need_rating: bool, undated: bool
) -> dict[Role, str]:
    """Give the roles that the options leave open to the remaining columns, in order."""
    frame = chunk.frame
    found = dict(given) or _as_remembered(chunk, remembered, need_rating, undated)
    needed = ROLES[: 3 if need_rating else 2]
    open_roles = [role for role in needed if role not in found]
    free = [cells.name for cells in frame if cells.name not in found.values()]
    if len(free) > len(open_roles):
        free = [name for name in free if frame[name].null_count() < len(frame)]
    if len(found) + len(free) > len(ROLES):
        if open_roles:
            raise BlendError(f"{chunk.origin} has {frame.width} columns and no header. {_ADVICE}")
        return found
    if len(free) < len(open_roles):
        raise BlendError(
            f"{chunk.origin} has {frame.width} column{'s' * (frame.width != 1)} and no header, "
            f"but needs these: {', '.join(needed)}. If one column holds two of them, split it."
        )
    found.update(zip(open_roles, free, strict=False))
    rest = free[len(open_roles) :]
    if rest and "time" not in found and not undated:
        if holds_times(frame[rest[-1]]):
            found["time"] = rest.pop()
        elif open_roles and (need_rating or len(rest) > 1):
            raise _contradiction(chunk, rest[-1], "does not hold times")
    if open_roles:
        if rest and "rating" not in found and not (undated and holds_times(frame[rest[0]])):
            found["rating"] = rest[0]
        guessed = {role: name for role, name in found.items() if role not in given}
        _check_values(chunk, guessed, need_rating, usual=remembered.get("rating") == "3")
    return found


def _as_remembered(
    chunk: Chunk, remembered: dict[Role, str], need_rating: bool, undated: bool
) -> dict[Role, str]:
    """The unusual positions that training was given, as far as this table has them."""
    names = chunk.frame.columns
    places = {role: int(place) for role, place in remembered.items() if place.isdecimal()}
    if all(place == ROLES.index(role) + 1 for role, place in places.items()):
        return {}
    found = {role: names[place - 1] for role, place in places.items() if 1 <= place <= len(names)}
    if "time" in found and (undated or not holds_times(chunk.frame[found["time"]])):
        del found["time"]
    if not need_rating:
        found.pop("rating", None)
    return found if "user" in found and "item" in found else {}


def _check_values(chunk: Chunk, guessed: dict[Role, str], need_rating: bool, usual: bool) -> None:
    """If the order is the `usual` one from training, few small ids are no reason to doubt it."""
    ids = [name for role, name in guessed.items() if role in ("user", "item")]
    numbers = {name: _sample_numbers(chunk.frame[name]) for role, name in guessed.items() if role != "time"}
    for name in ids:
        if np.count_nonzero(numbers[name] % 1) > len(numbers[name]) / 10:
            raise _contradiction(chunk, name, "holds fractions, not ids")
        if not len(numbers[name]) and holds_times(chunk.frame[name]):
            raise _contradiction(chunk, name, "holds dates, not ids")
    if "rating" not in guessed or not len(chunk):
        return
    name = guessed["rating"]
    ratings = numbers[name]
    if need_rating and holds_times(chunk.frame[name]):
        raise _contradiction(chunk, name, "holds times, not ratings")
    if need_rating and not len(ratings):
        raise _contradiction(chunk, name, "does not hold numbers")
    like_ids = not np.any(ratings % 1) and (ratings.max(initial=0) > 100 or len(np.unique(ratings)) > 21)
    if not like_ids or len(chunk) < 20:
        return
    for other in ids:
        if not usual and len(np.unique(numbers[other])) > 1 and np.abs(numbers[other]).max() <= 10:
            raise _contradiction(chunk, other, "looks more like ratings than ids")
        if not need_rating and np.array_equal(_sample_numbers(chunk.frame[other].head(20)), np.arange(20)):
            raise _contradiction(chunk, other, "looks like row numbers")


def _sample_numbers(cells: pl.Series) -> Doubles:
    """Numbers from all over a column, or none if it mostly holds other things."""
    if len(cells) > 2 * _SAMPLE_ROWS:
        cells = cells.gather_every(len(cells) // _SAMPLE_ROWS)
    values: Doubles = lenient_numbers(cells).to_numpy().astype(np.float64)
    values = values[np.isfinite(values)]
    return values if 2 * len(values) >= cells.count() else values[:0]


def _contradiction(chunk: Chunk, name: str, problem: str) -> BlendError:
    examples = ", ".join(map(repr, chunk.frame[name].drop_nulls().head(3).to_list()))
    return BlendError(
        f"{chunk.origin} has no header, so its columns should be user, item, rating, time. "
        f"But column {chunk.frame.get_column_index(name) + 1} ({examples}) {problem}. {_ADVICE}"
    )

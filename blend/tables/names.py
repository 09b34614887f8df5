"""The names that people give to the user, item, rating and time columns."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

Role = Literal["user", "item", "rating", "time"]
ROLES: tuple[Role, ...] = ("user", "item", "rating", "time")

_USERS = "customer|cust|reviewer|member|person|client|account|visitor|rater|viewer|reader|profile|student"
_ITEMS = (
    "movie|film|product|book|song|track|game|anime|business|joke|recipe|article|show|video|beer|app|hotel"
)
_ID = "(id|idx|index|key|no|nr|num|number|code|uuid)"

# For each role, patterns from the surest to the loosest: `movieId` is the item even beside `title`.
_PATTERNS: dict[Role, tuple[str, ...]] = {
    "user": (
        f"user{_ID}|iduser",
        "users?|uid",
        f"({_USERS}){_ID}",
        _USERS,
        f"(review)?(user|{_USERS})name",
        "author(id)?",
    ),
    "item": (
        f"item{_ID}|iditem",
        "items?|iid",
        "parentasin",
        f"({_ITEMS}){_ID}|asin|isbn|sku",
        f"{_ITEMS}|isbn1[03]|imdbid|(content|artist|restaurant|place|course)id",
        f"(item|{_ITEMS})(name|title)|title|artist",
    ),
    "rating": (
        f"ratings?|(user|my|your|{_USERS})s?(rating|score|stars)",
        f"(star|review|overall|item|{_ITEMS})rating|ratingvalue|(review)?(stars?|score|overall)",
        "rate|grade|vote|value|preference|label|target",
    ),
    "time": (
        "(unix|epoch)?(rating|review|event)?(timestamp|datetime|date|time|ts|epoch)(utc|ms|s)?"
        "|(rated|reviewed|created)(at|on|date|time)?|daterated|tstamp",
        "day|when|updatedat",
    ),
}


def plain(name: str) -> str:
    """A name without case, punctuation, a note in brackets or a `:type`: `User ID (hashed)` is `userid`."""
    return re.sub(r"\(.*\)|\[.*\]|:(token|float)(_seq)?$|[\W_]", "", name.casefold())


@lru_cache(maxsize=1024)
def role_of(name: str) -> tuple[Role, int] | None:
    """The role that a name suggests, and its rank among that role's names: the lower, the surer."""
    for role, patterns in _PATTERNS.items():
        for rank, pattern in enumerate(patterns):
            if re.fullmatch(pattern, plain(name)):
                return role, rank
    return None


def candidates(role: Role, names: Iterable[str], loosest: int = 9) -> list[str]:
    """The names that suggest `role` most surely."""
    ranks = {name: found[1] for name in names if (found := role_of(name)) and found[0] == role}
    return [name for name, rank in ranks.items() if rank == min(*ranks.values(), loosest)]


def names_id_of(role: Role, name: str) -> bool:
    """Whether a name is `id`, or a longer one for the role's id such as `beer_beerid`."""
    return bool(re.fullmatch(f"(.*({role}|{_USERS if role == 'user' else _ITEMS}).*)?{_ID}", plain(name)))


def distinct_names(cells: Iterable[str]) -> list[str]:
    """Column names from a header's cells. Blank ones are numbered, and repeats get a suffix."""
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = cell.strip() or f"column_{position}"
        names[f"{name} ({position})" if name in names else name] = None
    return list(names)

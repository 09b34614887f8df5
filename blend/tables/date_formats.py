"""The `strptime` format of a date, worked out from one example."""

import re
from typing import Literal

DateOrder = Literal["day-first", "month-first"]

YEAR_LAST = r"^(?:[A-Za-z]+,? )?(\d{1,2})[-/. ]+(\d{1,2})[-/., ]+(?:\d{4}|\d\d)(?:\D|$)"
"""A date in which only the values can tell the day from the month."""

_CLOCK = re.compile(
    r"\d{1,2}:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?(?P<half>\s?[AaPp][Mm])?"
    r"(?P<zone>\s?(?:Z|UTC|GMT))?(?P<offset>\s?[-+]\d\d(?::?\d\d)?)?"
)
_COMPACT = re.compile(r"\d{8}T\d{6}Z?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_TOKEN = re.compile(r"(?<!%)(?<!%[.#])(?:\d+|[A-Za-z]{3,})")


def format_of(example: str, order: DateOrder | None) -> str | None:
    """None if the example is not a day, a month and a year, with or without a time."""
    if "%" in example:
        return None
    if _COMPACT.fullmatch(example):
        return "%Y%m%dT%H%M%S" + "Z" * example.endswith("Z")
    text = _CLOCK.sub(_clock_format, example, count=1)
    tokens = _TOKEN.findall(text)
    numbers = [token for token in tokens if token.isdigit()]
    if len(numbers) == 1 and len(numbers[0]) == 8:
        return text.replace(numbers[0], "%Y%m%d")
    named_month = any(token.lower().startswith(_MONTHS) for token in tokens)
    if len(numbers) != (2 if named_month else 3) or len(numbers[-1]) > 4:
        return None
    if len(numbers[0]) == 4:
        fields = ["%Y", "%m", "%d"]
    else:
        year = "%Y" if len(numbers[-1]) == 4 else "%y"
        fields = ["%m", "%d", year] if order == "month-first" else ["%d", "%m", year]
    waiting = iter(field for field in fields if field != "%m" or not named_month)

    def directive(match: re.Match[str]) -> str:
        token = match[0]
        if token.isdigit():
            return next(waiting)
        if token.lower().startswith(_MONTHS):
            return "%b" if len(token) == 3 else "%B"
        if token.lower().startswith(_WEEKDAYS):
            return "%a" if len(token) == 3 else "%A"
        return token

    pattern = _TOKEN.sub(directive, text)
    # Any other word, such as the zone EST, would be passed over as if it meant nothing.
    rest = re.sub(r"%[.#]?\w|UTC|GMT|(?<=%d)(st|nd|rd|th)", " ", pattern)
    return None if re.search("[A-Za-z]{2}", rest) else pattern


def _clock_format(clock: re.Match[str]) -> str:
    pattern = "%I:%M" if clock["half"] else "%H:%M"
    if clock["seconds"]:
        pattern += ":%S%.f" if clock["fraction"] else ":%S"
    if clock["half"]:
        pattern += clock["half"][:-2] + "%p"
    pattern += clock["zone"] or ""
    if clock["offset"]:
        pattern += " %#z" if clock["offset"][0].isspace() else "%#z"
    return pattern

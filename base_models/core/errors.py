"""Errors that a user can act on."""

import difflib
from collections.abc import Iterable


class BlendError(ValueError):
    """A refusal whose message names the cause. The command line prints it and exits with status 2."""


class GateError(BlendError):
    """A check that the caller asked for did not pass. The command line exits with status 1."""


class DivergedError(BlendError):
    """A model's parameters or predictions stopped being finite."""


def unknown_name(what: str, name: str, choices: Iterable[str]) -> BlendError:
    """The error for a misspelt name, with the nearest choice or else all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return BlendError(f"Unknown {what} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    return BlendError(f"Unknown {what} {name!r}. Choose from: {', '.join(sorted(by_lower_case.values()))}.")

"""Results as people read them."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any


def say(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Rows with the same keys, as aligned columns."""
    from rich.console import Console
    from rich.table import Column, Table

    if not rows:
        return
    sides = {key: "left" if isinstance(value, str) else "right" for key, value in rows[0].items()}
    table = Table(*(Column(key, justify=side, overflow="fold") for key, side in sides.items()), box=None)  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(_cell(key, value) for key, value in row.items()))
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(
        table
    )


def _cell(key: str, value: object) -> str:
    match value:
        case None | False:
            return ""
        case True:
            return "yes"
        case float():
            return format(value, {"coverage": ".1%", "seconds": ".1f"}.get(key, ".4f"))
        case int():
            return f"{value:,}"
    return str(value)

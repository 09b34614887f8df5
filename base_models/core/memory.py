"""How much memory is free."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from base_models.core.errors import BlendError

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUP_ROOT = Path("/sys/fs/cgroup")
# By controller, for cgroup v2 and v1: the limit, the usage, and the page cache that can be given back.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def available_memory() -> int:
    """The bytes that this process could still take, container limits included."""
    import psutil

    return max(0, min([int(psutil.virtual_memory().available), *_group_headroom()]))


def require_memory(n_bytes: float, what: str) -> None:
    """Refuse `what`, a phrase such as "Training ItemKNN", if it needs more than is available."""
    if n_bytes > (available := available_memory()):
        raise BlendError(
            f"{what} needs about {_size(n_bytes)} of memory, and {_size(available)} is available. "
            "Use less data, smaller models or a larger machine."
        )


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"


def _group_headroom() -> Iterator[int]:
    """What is left under the limit of this process's control group, and of each group above it."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit, usage, cache_keys = _GROUP_FILES[controller]
        for level in Path(group), *Path(group).parents:
            folder = _GROUP_ROOT / controller / level.relative_to("/")
            with suppress(OSError, ValueError):  # No such group in this container, or the limit is "max".
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stats = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                yield free + sum(int(stats.get(key, 0)) for key in cache_keys)

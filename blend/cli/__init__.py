"""The `blend` command. Each command imports the API only when it runs, so `--help` is instant."""

import atexit
import gc
import os
import sys


def main() -> None:
    """Exit with 0 when done, 1 when a gate fails, and 2 on bad input or usage."""
    # Importing and compiling make millions of objects that live on, and collections only revisit them.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")  # Looking for them reads every package's list.
    from blend.cli.commands import app  # Only now, so that its imports gain from those settings too.

    try:
        app()
    except (ValueError, MemoryError) as error:
        from base_models.core.errors import BlendError, GateError

        if not isinstance(error, BlendError | MemoryError):
            raise
        print(f"Error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(1 if isinstance(error, GateError) else 2)

"""Messages and progress bars on stderr, for callers that ask for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    enabled: bool = False

    def say(self, message: str) -> None:
        if self.enabled:
            from rich.console import Console

            Console(stderr=True).print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)

    @contextmanager
    def bar(self, title: str, total: float = 1.0) -> Iterator[Callable[[float], None]]:
        """Yields a function to call with the amount done so far."""
        if not self.enabled:
            yield lambda done: None
            return
        from rich import console, progress

        columns = "{task.description:<12}", progress.BarColumn(), progress.TaskProgressColumn()
        screen = console.Console(stderr=True)
        with progress.Progress(
            *columns, progress.TimeElapsedColumn(), console=screen, redirect_stdout=False
        ) as bars:
            task = bars.add_task(title, total=total)
            yield lambda done: bars.update(task, completed=done)
            bars.update(task, completed=total)

"""Messages and progress on stderr, for callers that ask for them."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

LOG_SECONDS = 20.0
"""Where stderr is no terminal, the pause between two lines that tell of the work in hand."""


@dataclass(eq=False)
class _Stage:
    title: str
    share: float | None = None
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        done = "running" if self.share is None else f"{self.share:.0%} done"
        return f"{self.title}: {done} after {timedelta(seconds=round(time.monotonic() - self.started))}."


_stages: list[_Stage] = []
"""Those that are open in this process, innermost last."""


@dataclass(frozen=True)
class Progress:
    enabled: bool = False

    def say(self, message: str) -> None:
        if self.enabled:
            print(message, file=sys.stderr, flush=True)

    @contextmanager
    def stage(self, title: str = "Working") -> Iterator[_Stage]:
        """Mark work that may take long. In a log, the innermost stage gets a line every `LOG_SECONDS`."""
        stage, ended = _Stage(title), threading.Event()
        if not self.enabled or sys.stderr.isatty():
            yield stage
            return

        def log() -> None:
            while not ended.wait(LOG_SECONDS):
                if (opened := list(_stages))[:1] == [stage]:  # One thread speaks for all that are open.
                    self.say(str(opened[-1]))

        _stages.append(stage)
        try:
            threading.Thread(target=log, daemon=True).start()
            yield stage
        finally:
            ended.set()
            _stages.remove(stage)

    @contextmanager
    def bar(self, title: str, total: float = 1.0) -> Iterator[Callable[[float], None]]:
        """A stage with a bar on a terminal. It yields a function to call with the amount done so far."""
        if not (self.enabled and sys.stderr.isatty()):
            with self.stage(title) as stage:
                yield lambda done: setattr(stage, "share", done / (total or 1))
            stage.share = 1
            self.say(str(stage))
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

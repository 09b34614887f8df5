"""The contract of a runner."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")


class Runner(Protocol):
    def map(
        self,
        work: Callable[[Shared, Task], Result],
        shared: Shared,
        tasks: Iterable[Task],
        *,
        memory: Callable[[Task], float] | None = None,
        ordered: bool = True,
    ) -> Iterator[Result]:
        """Yield `work(shared, task)` for each task: in order, or else as they finish.

        `shared` is the one big object, and must not change while the runner is open. Only a few `tasks` are
        drawn ahead of the results taken. `memory` gives a task's peak bytes, which decide what may run
        beside it. An error in `work` is raised here as itself, and abandons the other tasks.
        """

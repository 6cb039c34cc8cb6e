"""All that an adapter knows of the tap."""

from collections.abc import Callable
from typing import Protocol, Self


class Line(Protocol):
    """A port for one process, so that its requests need no telling apart."""

    host: str
    port: int
    conversation: str | None
    """The id of the one that the process holds."""
    is_starting: Callable[[], bool]
    """True while the process has yet to take up that conversation."""

    def add_fork(self, pid: int, line: Self) -> None:
        """That process has a line of its own, but inherited clients that were made for this one."""

    def close(self) -> None: ...


class Lines(Protocol):
    def open_line(self) -> Line:
        """Its opener closes it, when the process has ended."""

    def own_line(self) -> Line:
        """For an agent in this process, whose clients outlive the run with its modules."""

    def variables(self, port: int) -> dict[str, str]:
        """What leads a process to its line."""

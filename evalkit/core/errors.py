"""The errors that evalkit raises. Callers decide on an error's type, never on its message."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct

Safe = str | bool
"""What a sealed file's problem may say: all of its message if True, or else this in its place."""
UNSAID = "something here is not valid"


class Problem(Struct, frozen=True, omit_defaults=True):
    """One thing that the user has to mend, and where."""

    file: str | None
    line: int | None
    message: str
    safe: Safe = False

    @classmethod
    def in_cell(
        cls, file: str, line: int, cell: str, message: str, safe: Safe = False
    ) -> "Problem":
        """Makes a problem that names its workbook cell, unless `cell` is empty."""
        if not cell:
            return cls(file, line, message, safe)
        return cls(file, line, f"{cell}: {message}", safe is True or f"{cell}: {safe or UNSAID}")

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if place else self.message


class Refused(Exception):
    """Bad usage, configuration or input files: nothing ran."""

    def __init__(self, problems: str | Iterable[Problem]) -> None:
        found = [Problem(None, None, problems)] if isinstance(problems, str) else problems
        self.problems = list(dict.fromkeys(found))
        super().__init__(self.problems)

    @classmethod
    def at(cls, file: str | None, line: int | None, message: str, safe: Safe = False) -> "Refused":
        return cls([Problem(file, line, message, safe)])

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Refusals:
    """Lets several steps each be refused, and then refuses once with all their problems."""

    def __init__(self) -> None:
        self._problems: list[Problem] = []

    def __enter__(self) -> "Refusals":
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if self._problems and kind is None:
            raise Refused(self._problems)

    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            self._problems += refusal.problems


class CannotCheck(Exception):
    """An assertion could be neither confirmed nor refuted."""


class NotOnTape(CannotCheck):
    """The judge was asked something that its recording lacks."""


class NotObserved(CannotCheck):
    """An assertion reads a field that is not there."""


class AgentError(Exception):
    """A turn gave no usable observation. It costs that trial only."""


class UserFailed(AgentError):
    """What plays the user could not go on. That is no fault of the agent."""


class AgentTimeout(AgentError):
    """A turn outlasted its time limit."""


class OutOfCalls(AgentError):
    """The next call would exceed --max-calls or --max-cost."""


class NoAnswer(Exception):
    """A tape or script will not answer a request.

    The trial is an error, even if the agent goes on.
    """


class EmptyReply(AgentError):
    """A model finished its reply with no text and no tool call."""

"""Runs a project's own command, such as its build, to its end or its time limit."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from evalkit.model import secrets
from evalkit.model.errors import AgentTimeout
from evalkit.system.child import Deadline, Program, cannot_run

_TAIL_LINES = 15
_TAIL_CHARACTERS = 2000


class Finished(Struct, frozen=True):
    """`status` is None if the command did not start or did not end; `ending` says which."""

    status: int | None
    ending: str
    output: str = ""
    timed_out: bool = False

    @property
    def succeeded(self) -> bool:
        return self.status == 0

    def describe(self) -> str:
        lines = secrets.hide(self.output).strip().splitlines()
        tail = "\n".join(lines[-_TAIL_LINES:])[-_TAIL_CHARACTERS:]
        return f"{self.ending}:\n{tail}" if tail else self.ending


def run_command(
    command: Sequence[str], folder: Path, env: dict[str, str], seconds: float
) -> Finished:
    try:
        program = Program(command, folder, env, one_stream=True)
    except (OSError, ValueError) as error:
        return Finished(None, cannot_run(command, error))
    try:
        status = program.run_to_end(Deadline(seconds), keep_tail=True)
    except AgentTimeout as error:
        return Finished(None, str(error), program.output.decode(errors="replace"), timed_out=True)
    finally:
        program.stop()
    return Finished(status, f"exited with status {status}", program.output.decode(errors="replace"))

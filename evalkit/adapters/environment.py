"""What an agent's process starts with, be it a worker, a `command` or a server."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.adapters.base import Context, Conversation
from evalkit.adapters.python.bytecode import remove_doubtful
from evalkit.suite.files import TOOL_FOLDERS, is_dependency_folder
from evalkit.system.child import Program

if TYPE_CHECKING:
    from evalkit.adapters.tap.lines import Line

_STARTUP = str(Path(__file__).parent / "python" / "startup")


def agent_variables(
    context: Context, own: Mapping[str, str] = {}, line: "Line | None" = None
) -> dict[str, str]:
    """What is added to evalkit's environment. `own` is the adapter's `env`."""
    root = str(context.root)
    added = {"PWD": root, **own, **context.variant.env, "EVALKIT_PROJECT_ROOT": root}
    if context.tap and line:
        added |= context.tap.variables(line.port)
    inherited = added.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    return added | {"PYTHONPATH": os.pathsep.join(filter(None, [_STARTUP, inherited]))}


class AgentProgram(Program):
    """A `command` or a server, with a line of its own if there is a tap."""

    def __init__(
        self,
        command: Sequence[str],
        context: Context,
        own: Mapping[str, str],
        *,
        one_stream: bool = False,
    ) -> None:
        self._line = context.tap.open_line() if context.tap else None
        try:
            env = agent_variables(context, own, self._line)
            super().__init__(command, context.root, env, one_stream=one_stream)
        except BaseException:
            self._close_line()
            raise

    def hold(self, conversation: Conversation, *, once_read: bool = False) -> None:
        """Its requests are now this conversation's, or will be once it has read its input."""
        if self._line:
            self._line.is_starting = lambda: (
                once_read and not self.replies and self.left_input_unread()
            )
            self._line.conversation = conversation.id

    def reap(self) -> int | None:
        status = super().reap()
        self._close_line()
        return status

    def _close_line(self) -> None:
        if self._line:
            self._line.close()


def remove_doubtful_bytecode(context: Context) -> None:
    """A program may never run startup/sitecustomize.py: it has `-I`, or sets PYTHONPATH anew."""
    for parent, folders, _ in os.walk(context.root):
        if "__pycache__" in folders:
            with suppress(OSError):
                remove_doubtful(os.path.join(parent, "__pycache__"))
        folders[:] = [
            name
            for name in folders
            if name not in TOOL_FOLDERS and not is_dependency_folder(Path(parent, name))
        ]

"""Starts evalkit's own code in a child process, and talks to it. Its end is in channel.py."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Self

from evalkit.system import cleanup
from evalkit.system.child import Child

_BOOT = (
    "import sys; sys.path.append(sys.argv.pop()); from {} import main; main(int(sys.argv.pop()))"
)
# The child sees evalkit itself, but not the packages beside it. Any Python can read this.
_GUEST_BOOT = """
import sys
if sys.version_info < (3, 8):
    sys.exit("evalkit needs Python 3.8 or later here, and this is " + sys.version.split()[0])
sys.path[:] = [sys.argv.pop()] + [entry for entry in sys.path if entry]
import evalkit
del sys.path[0]
from {} import main
main(int(sys.argv.pop()))
"""


class OwnProcess(Child):
    @classmethod
    def start(
        cls, module: str, env: dict[str, str], *, detached: bool = False, python: str | None = None
    ) -> Self:
        """Calls the module's `main` with the channel's descriptor. A given `python` keeps its own
        `sys.path`; otherwise evalkit's folder comes last there. A detached process prints where
        this one does, and the sweeper leaves it alone: it must end by itself when its input does.
        """
        (ours, theirs), (log_fd, their_log) = socket.socketpair(), os.pipe()
        command = [python, "-u", "-c"] if python else [sys.executable, "-P", "-u", "-c"]
        boot = (_GUEST_BOOT if python else _BOOT).format(module)
        with ours, theirs, open(their_log, "wb") as log:
            try:
                process = subprocess.Popen(
                    [*command, boot, str(theirs.fileno()), str(Path(__file__).parents[2])],
                    env=os.environ | env if detached else cleanup.environment(env),
                    stdin=subprocess.PIPE if detached else subprocess.DEVNULL,
                    stdout=None if detached else log,
                    stderr=None if detached else log,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            except OSError:
                os.close(log_fd)
                raise
            fd = ours.detach()
        started = cls(process.pid, fd, fd, log_fd, is_swept=not detached)
        started.process = process
        return started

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


class OwnProcess(Child):
    @classmethod
    def start(cls, module: str, env: dict[str, str], *, detached: bool = False) -> Self:
        """Calls the module's `main` with the channel's descriptor, and evalkit's folder last on
        `sys.path`. A detached process prints where this one does, and the sweeper leaves it
        alone: it must end by itself when its input does.
        """
        (ours, theirs), (log_fd, their_log) = socket.socketpair(), os.pipe()
        arguments = [_BOOT.format(module), str(theirs.fileno()), str(Path(__file__).parents[2])]
        with theirs, open(their_log, "wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", *arguments],
                env=os.environ | env if detached else cleanup.environment(env),
                stdin=subprocess.PIPE if detached else subprocess.DEVNULL,
                stdout=None if detached else log,
                stderr=None if detached else log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        fd = ours.detach()
        started = cls(process.pid, fd, fd, log_fd, is_swept=not detached)
        started.process = process
        return started

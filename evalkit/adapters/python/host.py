"""The worker's side: a process that answers requests, and can fork itself.

It may be the agent's own Python, so all that this file imports needs only Python 3.8.
"""

from __future__ import annotations

import importlib
import os
import re
import sys
from contextlib import suppress
from typing import Any, NoReturn

from evalkit.adapters.python import bytecode, copy_on_write
from evalkit.adapters.python.checkout import Checkout
from evalkit.adapters.python.encoding import encode
from evalkit.adapters.python.forking import can_fork, held
from evalkit.adapters.python.service import Service
from evalkit.adapters.python.target import describe
from evalkit.system.channel import Channel, Message

_OWN_OPERATIONS = ("preload", "compile", "enter", "fork", "move", "reap")


class Host:
    def __init__(self, channel_fd: int) -> None:
        self._channel = Channel(channel_fd, _leave)
        self._service = Service(self._call_tool)
        self._pid = os.getpid()

    def serve(self) -> NoReturn:
        while True:
            request = self._channel.receive()
            try:
                operation = request["op"]
                owner = self if operation in _OWN_OPERATIONS else self._service
                answer = encode(getattr(owner, operation)(request))
            except _Forked:
                continue
            except BaseException as error:
                answer = encode({"error": describe(error)})
            if os.getpid() != self._pid:  # the agent forked, and its child came back here
                os._exit(0)
            self._channel.send(answer)

    def preload(self, request: Message) -> Message:
        """Import what every child will need. None of it may bring in the project's own code."""
        held_before, known = held(), set(sys.modules)
        for name in request["modules"]:
            with suppress(Exception):
                importlib.import_module(name)
        files = (getattr(sys.modules[name], "__file__", None) for name in set(sys.modules) - known)
        is_clean = all(bytecode.is_installed(file) for file in files if file and os.sep in file)
        return {"can_fork": is_clean and can_fork(held_before)}

    def compile(self, request: Message) -> Message:
        """Compiling an agent's patterns is often most of its import, and gives no state away."""
        for pattern, flags in request["patterns"]:
            re.compile(pattern, flags)
        return {}

    def enter(self, request: Message) -> Message:
        """Become the project's process: its folder, its environment and its agent."""
        os.chdir(request["root"])
        os.environ.clear()
        os.environ.update(request["env"])
        Checkout(request["root"]).enter()
        copy_on_write.watch()
        held_before, inherited = held(), _compiled_patterns()
        self._service.load(request)
        new = _compiled_patterns() - inherited if request["lists_patterns"] else ()
        return {"can_fork": can_fork(held_before), "patterns": new}

    def fork(self, request: Message) -> Message:
        channel_fd, log_fd = self._channel.fds
        self._channel.fds.clear()
        if pid := os.fork():
            os.setpgid(pid, pid)
            os.close(channel_fd)
            os.close(log_fd)
            return {"pid": pid}
        self._pid = os.getpid()
        self._channel.socket.close()
        self._channel = Channel(channel_fd, _leave)
        os.dup2(log_fd, 1)
        os.dup2(log_fd, 2)
        os.close(log_fd)
        # Python reseeds `random` after a fork. NumPy does not, and k trials must be k samples.
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()
        raise _Forked

    def move(self, request: Message) -> Message:
        from evalkit.adapters.python import tapped

        tapped.move(*request["ports"])
        return {}

    def reap(self, request: Message) -> Message:
        return {"status": os.waitpid(request["pid"], 0)[1]}

    def _call_tool(self, name: str, args: Any) -> Any:
        return self._channel.call(encode({"call": name, "args": args}))


def _leave() -> NoReturn:
    os._exit(0)


class _Forked(BaseException):
    """The new child has nothing to answer: its parent does."""


def _compiled_patterns() -> set[tuple[str, int]]:
    keys = list(getattr(re, "_cache", ()))
    return {key[1:] for key in keys if key[0] is str and not re.search("[\ud800-\udfff]", key[1])}


def main(channel_fd: int) -> NoReturn:
    bytecode.check_by_content()
    Host(channel_fd).serve()

"""The worker's side: a process that answers requests, and can fork itself.

It may be the agent's own Python, so all that this file imports needs only Python 3.8.
"""

from __future__ import annotations

import gc
import os
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from evalkit.adapters.python import bytecode, copy_on_write
from evalkit.adapters.python.checkout import Checkout
from evalkit.adapters.python.encoding import encode
from evalkit.adapters.python.forking import can_fork, held
from evalkit.adapters.python.service import Service
from evalkit.adapters.python.target import describe
from evalkit.system.channel import Channel, Message

if TYPE_CHECKING:
    from evalkit.adapters.python.dependencies import Preloaded, Recorder
    from evalkit.adapters.python.tracing import Tracer

_OWN_OPERATIONS = ("preload", "enter", "list_imports", "fork", "move", "reap")


class Host:
    def __init__(self, channel_fd: int) -> None:
        self._channel = Channel(channel_fd, _leave)
        self._service = Service(self._call_tool)
        self._pid = os.getpid()
        self._recorder: Recorder | None = None
        self._preloaded: Preloaded | None = None
        self._tracer: Tracer | None = None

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
            if self._tracer:
                self._tracer.report(request["op"])
            self._channel.send(answer)

    def preload(self, request: Message) -> Message:
        """Enter the project, and import what every fork will need."""
        from evalkit.adapters.python.dependencies import Preloaded

        self._enter_folder(request)
        self._preloaded = Preloaded(request["plan"], request["home"])
        gc.freeze()  # or each fork's first collection would copy all that memory
        return {"spoiler": self._preloaded.spoiler}

    def enter(self, request: Message) -> Message:
        """Become the project's process: its folder, its environment and its agent."""
        held_before = held()
        if self._preloaded:
            _become(request)
            is_current = self._preloaded.start(lambda: self._load(request), request["ports"])
            return {"can_fork": is_current and can_fork(held_before), "is_outdated": not is_current}
        self._enter_folder(request)
        if request.get("home"):
            from evalkit.adapters.python.dependencies import Recorder

            self._recorder = Recorder(request["home"])
        self._load(request)
        if self._recorder:
            self._recorder.note_loaded()
        return {"can_fork": can_fork(held_before)}

    def list_imports(self, request: Message) -> Message:
        assert self._recorder
        return self._recorder.plan()

    def _enter_folder(self, request: Message) -> None:
        _become(request)
        Checkout(request["root"]).enter()
        copy_on_write.watch()
        sys.path[:0] = request["path"]

    def _load(self, request: Message) -> None:
        if request.get("trace"):
            from evalkit.adapters.python.tracing import Tracer

            self._tracer = Tracer(*request["trace"])
        self._service.load({**request, "path": []})
        if self._tracer:
            self._tracer.pause()

    def fork(self, request: Message) -> Message:
        channel_fd, log_fd = self._channel.fds
        self._channel.fds.clear()
        if self._tracer:
            self._tracer.pause()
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
        if self._tracer:
            self._tracer.forked()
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


def _become(request: Message) -> None:
    os.chdir(request["root"])
    for name in set(os.environ) - set(request["env"]):
        del os.environ[name]
    os.environ.update(request["env"])


def main(channel_fd: int) -> NoReturn:
    bytecode.check_by_content()
    Host(channel_fd).serve()

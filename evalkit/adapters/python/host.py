"""The worker's side: a process that answers requests, and can fork itself.

It may be the agent's own Python, so all that this file imports needs only Python 3.8.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from evalkit.adapters.python import refusals
from evalkit.adapters.python.forking import can_fork, held
from evalkit.adapters.python.frameworks.session import session_class
from evalkit.adapters.python.imports import CheckoutFinder, check_by_content
from evalkit.adapters.python.target import (
    Agent,
    AgentConversation,
    Target,
    as_record,
    describe,
    encode,
    finish,
    resolve,
    run_check,
)
from evalkit.system.channel import Channel, Message

if TYPE_CHECKING:
    from evalkit.adapters.python.dependencies import ImportRecorder, Preloaded
    from evalkit.adapters.python.tracing import Tracer


_OWN_OPERATIONS = ("preload", "enter", "list_imports", "fork", "move", "reap")


class _Unseen:
    """Stands for a value that was not observed. A check that uses it ends as an error."""

    def __init__(self, why: str) -> None:
        self._why = why

    def _refuse(self, *_: object) -> Any:
        raise RuntimeError(self._why)

    __bool__ = __len__ = __iter__ = __getitem__ = __eq__ = __ne__ = __str__ = __repr__ = _refuse


class UserCode:
    """Answers the requests that concern users' code, in a worker or in evalkit's own process."""

    def __init__(self, call_tool: Callable[[str, Any], Any]) -> None:
        self._call_tool = call_tool
        self._target: Target | None = None
        self._agent: Agent | None = None
        self._conversation: AgentConversation | None = None
        self._work: set[object] = set()
        self._own_folder = ""

    def load(self, request: Message) -> Message:
        sys.path[:0] = request["path"]
        if request["target"]:
            self._target = Target(resolve(request["target"], session_class))
        return {}

    def turn(self, request: Message) -> Message:
        if "conversation" in request:
            assert self._target is not None
            self._agent = None
            self._agent = Agent(self._target, self._conversation_of(request))
        agent = self._agent
        assert agent is not None
        if "previous" in request:
            agent.conversation.history.append(as_record(request["previous"]))
        return {"reply": agent.answer(request["input"]), "needs_closing": agent.needs_closing}

    def close(self, request: Message) -> Message:
        agent, self._agent = self._agent, None
        if agent:
            agent.close()
        return {}

    def find_leftovers(self, request: Message) -> Message:
        """Says whether work is going on that was not there when this was last asked."""
        from evalkit.adapters.python.forking import background_work

        earlier, self._work = self._work, background_work()
        return {"found": not self._work <= earlier}

    def check(self, request: Message) -> Message:
        resolve(request["function"])  # imported from the original, before the folder changes
        os.chdir(request["folder"])
        for path, why in request["turn"].pop("gaps", ()):
            holder = request["turn"]
            for key in path[:-1]:
                holder = holder[key]
            holder[path[-1]] = _Unseen(why)
        return run_check(request["function"], request["turn"])

    def find(self, request: Message) -> Message:
        resolve(request["function"])
        return {}

    def hook(self, request: Message) -> Message:
        conversation, function = self._conversation_of(request), resolve(request["function"])
        earlier, conversation.history = (
            conversation.history,
            list(map(as_record, request["history"])),
        )
        try:
            if request["hook"] == "teardown":
                self.close(request)  # the agent lets go of what teardown takes away
        finally:
            try:
                result = finish(function(conversation))
            finally:
                conversation.history = earlier
        return {"result": result if request["hook"] == "observe" else None}

    def _conversation_of(self, request: Message) -> AgentConversation:
        """Returns the conversation, which the hooks and the agent share with its memory."""
        known, name = self._conversation, request["conversation"]
        if known is None or known.id != name:
            known = self._conversation = AgentConversation(name, request["given"], self._call_tool)
            self._work_in(known, request.get("workspace"))
        return known

    def _work_in(self, conversation: AgentConversation, workspace: str | None) -> None:
        """Moves to a conversation's workspace, or back from an earlier one's."""
        if workspace:
            from pathlib import Path

            conversation.workspace = Path(workspace)
            self._own_folder = self._own_folder or os.getcwd()
        if self._own_folder:
            os.chdir(workspace or self._own_folder)


class Host:
    def __init__(self, channel_fd: int) -> None:
        self._channel = Channel(channel_fd, _leave)
        self._user_code = UserCode(self._call_tool)
        self._pid = os.getpid()
        self._recorder: ImportRecorder | None = None
        self._preloaded: Preloaded | None = None
        self._tracer: Tracer | None = None

    def serve(self) -> NoReturn:
        while True:
            request = self._channel.receive()
            try:
                operation = request["op"]
                owner = self if operation in _OWN_OPERATIONS else self._user_code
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
        """Enters the project, and imports what every fork will need."""
        from evalkit.adapters.python.dependencies import Preloaded

        self._enter_folder(request)
        self._preloaded = Preloaded(request["plan"], request["home"])
        gc.freeze()  # or each fork's first collection would copy all that memory
        return {"unshareable": self._preloaded.unshareable}

    def enter(self, request: Message) -> Message:
        """Becomes the project's process, with its folder, its environment and its agent."""
        held_before = held()
        if self._preloaded:
            _become(request)
            is_current = self._preloaded.start(lambda: self._load(request), request["ports"])
            return {"can_fork": is_current and can_fork(held_before), "is_outdated": not is_current}
        self._enter_folder(request)
        if request.get("home"):
            from evalkit.adapters.python.dependencies import ImportRecorder

            self._recorder = ImportRecorder(request["home"])
        self._load(request)
        if self._recorder:
            self._recorder.note_loaded()
        return {"can_fork": can_fork(held_before)}

    def list_imports(self, request: Message) -> Message:
        assert self._recorder
        return self._recorder.plan()

    def _enter_folder(self, request: Message) -> None:
        _become(request)
        CheckoutFinder(request["root"]).enter()
        refusals.watch()
        sys.path[:0] = request["path"]

    def _load(self, request: Message) -> None:
        if request.get("trace"):
            from evalkit.adapters.python.tracing import Tracer

            self._tracer = Tracer(*request["trace"])
        self._user_code.load({**request, "path": []})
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
        from evalkit.adapters.python import forking

        forking.move_to_port(*request["ports"])
        return {}

    def reap(self, request: Message) -> Message:
        return {"status": os.waitpid(request["pid"], 0)[1]}

    def _call_tool(self, name: str, args: Any) -> Any:
        return self._channel.call(encode({"call": name, "args": args}))


def _leave() -> NoReturn:
    os._exit(0)


class _Forked(BaseException):
    """Raised in a new fork, which has nothing to answer: its parent does."""


def _become(request: Message) -> None:
    os.chdir(request["root"])
    for name in set(os.environ) - set(request["env"]):
        del os.environ[name]
    os.environ.update(request["env"])


def main(channel_fd: int) -> NoReturn:
    check_by_content()
    Host(channel_fd).serve()

"""Imports an agent's dependencies once, for all its starts from one scratch copy.

One start is watched, to learn what it imports. A server then imports all of that but the
project's own code, and later starts fork from it. It never runs the agent, so it carries no state.
"""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, Self

from evalkit.model.errors import AgentError
from evalkit.system.channel import Message

_PRELOAD_SECONDS = 120
_ATTEMPTS = 3
_HOME = "<the scratch copy>"


class Server(Protocol):
    def ask(self, request: Message, seconds: float) -> Message: ...
    def fork(self) -> Self: ...
    def stop(self) -> int | None: ...


class Preloader:
    """`plan` is what was learnt, in a form that serves any copy of the project."""

    def __init__(self, root: str, home: str) -> None:
        self._root, self.home = root, home
        self.plan, self.is_learning = "", False
        self._server: Server | None = None
        self._agent, self._port = "", 0
        self._lock = threading.Lock()
        _OPEN[root] = self

    def close(self) -> None:
        self.forget()
        _OPEN.pop(self._root, None)

    def forget(self) -> None:
        self.plan = ""
        if server := self._server:
            self._server = None
            server.stop()

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Meanwhile the agent imports everything itself. The copy must be unchanged."""
        self.forget()
        self.is_learning = True
        try:
            yield
        finally:
            self.is_learning = False

    @property
    def has_packages(self) -> bool:
        return bool(self.plan and json.loads(self.plan)["has_packages"])

    def learn(self, plans: list[Message]) -> None:
        """From each worker, since a turn may import more."""
        steps = {step["module"]: step for plan in plans for step in plan["steps"]}
        has_packages = any(plan["has_packages"] for plan in plans)
        plan = plans[0] | {"steps": list(steps.values()), "has_packages": has_packages}
        self.plan = json.dumps(plan).replace(_escaped(self.home), _HOME)

    def fork(self, entry: Message, agent: str, port: int, spawn: Callable[[], Server]) -> Any:
        """A process that has the dependencies, and the tap's port as they saw it; or None.

        The first call starts the server, which keeps what it read of that start's files and
        environment. `agent` tells apart the agents that a probe of the settings may start.
        """
        with self._lock:
            if self.plan and not self._server:
                self._server, self._agent, self._port = self._start(entry, spawn), agent, port
                self.plan = self.plan if self._server else ""
        if self._server and agent == self._agent:
            with suppress(AgentError, OSError):
                return self._server.fork(), self._port
        return None

    def _start(self, entry: Message, spawn: Callable[[], Server]) -> Server | None:
        plan = json.loads(self.plan.replace(_HOME, _escaped(self.home)))
        for _ in range(_ATTEMPTS):
            server, request = spawn(), entry | {"op": "preload", "plan": plan, "home": self.home}
            try:
                spoiler = server.ask(request, _PRELOAD_SECONDS)["spoiler"]
            except AgentError:
                server.stop()
                return None
            if not spoiler:
                return server
            server.stop()
            package = spoiler.partition(".")[0]
            plan["steps"] = [s for s in plan["steps"] if s["module"].partition(".")[0] != package]
        return None


_OPEN: dict[str, Preloader] = {}


def preloader_of(root: str) -> Preloader | None:
    return _OPEN.get(root)


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]

"""Starts worker processes, by forking wherever that is safe.

A fork server holds only Python and evalkit's own worker code. A template forks from it and imports
the agent, and each worker forks from the template. Neither of the two ever calls the agent,
so no worker inherits another's cache.
"""

import atexit
import json
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NoReturn

from evalkit.adapters.base import CannotStart, Context, Variant
from evalkit.adapters.environment import agent_variables
from evalkit.core.errors import AgentError, AgentTimeout
from evalkit.core.formats import digest
from evalkit.core.wording import clip
from evalkit.syntax.json_data import decode
from evalkit.system import cleanup
from evalkit.system.channel import Message
from evalkit.system.processes import Deadline, Ended, OwnProcess, Pool, cannot_run
from evalkit.system.sandbox import Sandbox

if TYPE_CHECKING:
    from evalkit.adapters.base import TapListener


_PRELOAD_SECONDS = 120
_ATTEMPTS = 3
_HOME = "<the scratch copy>"

CallTool = Callable[[str, Any], Any]

_HOUSEKEEPING_SECONDS = 30
_LONGEST_ERROR = 2000
_HOST = "evalkit.adapters.python.host"


class Worker(OwnProcess):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._parent_lock = threading.Lock()
        self._forked_from: Worker | None = None
        self.listener: TapListener | None = None

    def ask(self, request: Message, seconds: float, call_tool: CallTool | None = None) -> Message:
        deadline = Deadline(seconds)
        self.send_json(request, deadline)
        return self._answer(deadline, call_tool)

    def fork(self) -> "Worker":
        (ours, theirs), (log_fd, their_log) = socket.socketpair(), os.pipe()
        try:
            with self._parent_lock, socket.socket(fileno=os.dup(self.write_fd)) as channel:
                socket.send_fds(channel, [b'{"op": "fork"}\n'], [theirs.fileno(), their_log])
                pid = self._answer(Deadline(_HOUSEKEEPING_SECONDS), None)["pid"]
        except BaseException:
            ours.close()
            os.close(log_fd)
            raise
        finally:
            theirs.close()
            os.close(their_log)
        fd = ours.detach()
        child = Worker(pid, fd, fd, log_fd)
        child._forked_from = self
        return child

    def stop(self) -> int | None:
        self.kill()
        if self.listener:
            self.listener.close()
        with self._parent_lock:
            self.write_fd = -1  # a late request from a child's thread must not reach a reused fd
            return super().stop()

    def _answer(self, deadline: Deadline, call_tool: CallTool | None) -> Message:
        try:
            while "call" in (answer := decode(self.read_line(deadline), wrappers=1)):
                if call_tool is None:
                    raise AgentError("call_tool works only during a turn")
                self.send_json(call_tool(str(answer["call"]), answer["args"]), deadline)
        except ValueError as error:
            raise AgentError(f"the worker's answer cannot be read: {error}") from None
        except AgentTimeout as error:
            raise AgentTimeout(f"{error}{self.last_words()}") from None
        if "error" in answer:
            raise UserCodeError(clip(answer["error"], _LONGEST_ERROR))
        return dict(answer)

    def _collect(self) -> int | None:
        if (parent := self._forked_from) is None:
            return super()._collect()
        with suppress(AgentError, OSError), parent._parent_lock:
            answer = parent.ask({"op": "reap", "pid": self.pid}, _HOUSEKEEPING_SECONDS)
            return os.waitstatus_to_exitcode(answer["status"])
        return None


class Preloader:
    """Imports an agent's dependencies once, for all its starts from one scratch copy.

    One start is watched, to learn the `plan` of what it imports. A server then imports all of that
    but the project's own code, and later starts fork from it. It never runs the agent, so it
    carries no state.
    """

    def __init__(self, root: str, home: str) -> None:
        self._root, self.home = root, home
        self.plan, self.is_learning = "", False
        self._server: Worker | None = None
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
        """Has the agent import everything itself within the block. The copy must be unchanged."""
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
        """Joins the plans of all workers, since a turn may import more."""
        steps = {step["module"]: step for plan in plans for step in plan["steps"]}
        has_packages = any(plan["has_packages"] for plan in plans)
        plan = plans[0] | {"steps": list(steps.values()), "has_packages": has_packages}
        self.plan = json.dumps(plan).replace(_escaped(self.home), _HOME)

    def fork(self, entry: Message, agent: str, port: int, spawn: Callable[[], Worker]) -> Any:
        """Returns a process that has the dependencies and the tap's port as they saw it, or None.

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

    def _start(self, entry: Message, spawn: Callable[[], Worker]) -> Worker | None:
        plan = json.loads(self.plan.replace(_HOME, _escaped(self.home)))
        for _ in range(_ATTEMPTS):
            server, request = spawn(), entry | {"op": "preload", "plan": plan, "home": self.home}
            try:
                unshareable = server.ask(request, _PRELOAD_SECONDS)["unshareable"]
            except AgentError:
                server.stop()
                return None
            if not unshareable:
                return server
            server.stop()
            package = unshareable.partition(".")[0]
            plan["steps"] = [s for s in plan["steps"] if s["module"].partition(".")[0] != package]
        return None


_OPEN: dict[str, Preloader] = {}


def preloader_of(root: str) -> Preloader | None:
    return _OPEN.get(root)


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


class UserCodeError(AgentError):
    """The user's code raised. Its process can be used again."""


_fork_servers: dict[tuple[Any, ...], Worker] = {}
_fork_server_lock = threading.Lock()


def fork_server(
    variant: Variant, python: str = sys.executable, sandbox: Sandbox | None = None
) -> Worker:
    """Returns the process that workers fork from. Called early, it starts while the cases load."""
    env = _read_at_start(variant)
    key = (*env.items(), python, repr(sandbox))
    with _fork_server_lock:
        if key not in _fork_servers:
            _fork_servers[key] = _spawn(env, python, sandbox)
            atexit.register(_fork_servers[key].stop)
        return _fork_servers[key]


def stop_fork_servers(folder: str) -> None:
    """Stops the fork servers of a folder that is being removed."""
    with _fork_server_lock:
        for key in [key for key in _fork_servers if any(folder in "".join(part) for part in key)]:
            _fork_servers.pop(key).stop()


def _spawn(env: dict[str, str], python: str, sandbox: Sandbox | None) -> Worker:
    try:
        return Worker.start(_HOST, env, python=python, sandbox=sandbox)
    except OSError as error:
        cause = cannot_run([python], error)
        raise AgentError(f"{cause}; create that environment, or correct `python`") from None


def interpreter(context: Context) -> str:
    """Returns the agent's Python. Links are not followed, as a virtual environment's is one."""
    if context.python is None:
        return sys.executable
    name = os.path.expanduser(context.python)
    return os.path.normpath(context.root / name) if os.sep in name else name


def _read_at_start(variant: Variant) -> dict[str, str]:
    """Returns the variables that Python reads as it starts, on which forks must agree."""
    return {k: v for k, v in sorted((os.environ | variant.env).items()) if k.startswith("PYTHON")}


class Workers:
    """Workers that have entered one project, and imported its target if there is one."""

    def __init__(self, context: Context, path: Sequence[str], target: str | None = None) -> None:
        self._context, self._python = context, interpreter(context)
        root = context.root
        self._entry = {
            "op": "enter",
            "root": str(root),
            "path": [str(root), *(os.path.normpath(root / folder) for folder in path)],
            "target": target,
        }
        self._preloader = preloader_of(str(root)) if target and hasattr(os, "fork") else None
        if self._preloader and self._preloader.is_learning:
            self._entry["home"] = self._preloader.home
        try:
            self._template, self._can_fork = self._enter()
        except AgentError as error:
            raise CannotStart(f"cannot import {target or 'Python code'}: {error}") from None
        self._can_fork &= not context.variant.is_serial
        self._spare = [] if self._can_fork else [self._template]
        self._pool = Pool(self._start)

    def borrow(self, call_tool: CallTool | None = None) -> "BorrowedWorker":
        return BorrowedWorker(self._pool, self._context, call_tool)

    def ask_once(self, request: Message) -> Message:
        worker = self.borrow()
        try:
            return worker.ask(request)
        finally:
            worker.give_back()

    def close(self) -> None:
        if self._preloader and self._preloader.is_learning and (idle := self._pool.idle):
            with suppress(AgentError):
                request = {"op": "list_imports"}
                self._preloader.learn([each.ask(request, _HOUSEKEEPING_SECONDS) for each in idle])
        self._pool.close()
        if self._can_fork or self._spare:
            self._template.stop()

    def _start(self) -> Worker:
        try:
            return self._fork() if self._can_fork else self._spare.pop()
        except (IndexError, AgentError, OSError):
            return self._import_again()

    def _fork(self) -> Worker:
        worker = self._template.fork()
        if inherited := self._template.listener:
            try:
                worker.listener = self._context.listen()
                assert worker.listener
                inherited.add_fork(worker.pid, worker.listener)
                ports = (inherited.host, inherited.port, worker.listener.port)
                worker.ask({"op": "move", "ports": ports}, _HOUSEKEEPING_SECONDS)
            except BaseException as error:
                _end_and_raise(worker, error)
        return worker

    def _import_again(self) -> Worker:
        try:
            return self._enter()[0]
        except UserCodeError as error:
            advice = "if only one process can hold what the import opens, set concurrency = 1"
            raise AgentError(f"a further worker's import failed ({advice}): {error}") from None

    def _enter(self) -> tuple[Worker, bool]:
        preloader = self._preloader
        if preloader and preloader.plan and (entered := self._enter_preloaded(preloader)):
            return entered
        variant, worker = self._context.variant, None
        if hasattr(os, "fork"):
            with suppress(AgentError, OSError):
                worker = fork_server(variant, self._python, self._context.sandbox).fork()
        worker = worker or _spawn(variant.env, self._python, self._context.sandbox)
        try:
            worker.listener = self._context.listen()
        except BaseException as error:
            _end_and_raise(worker, error)
        return worker, self._load(worker, self._entry_on(worker.listener))["can_fork"]

    def _enter_preloaded(self, preloader: Preloader) -> tuple[Worker, bool] | None:
        listener, env = self._context.listen(), _read_at_start(self._context.variant)
        entry, agent = (
            self._entry_on(listener),
            digest([self._entry, self._python, env, self._context.sandbox]),
        )
        port = listener.port if listener else 0
        forked = preloader.fork(
            entry, agent, port, lambda: _spawn(env, self._python, self._context.sandbox)
        )
        if not forked:
            if listener:
                listener.close()
            return None
        worker, first_port = forked
        worker.listener = listener
        answer = self._load(
            worker, entry | {"ports": listener and (listener.host, first_port, port)}
        )
        if answer["is_outdated"]:
            worker.stop()
            return None
        return worker, answer["can_fork"]

    def _entry_on(self, listener: "TapListener | None") -> Message:
        env = cleanup.environment(agent_variables(self._context, listener=listener))
        return self._entry | {"env": env, "trace": self._context.variant.trace}

    def _load(self, worker: Worker, entry: Message) -> Message:
        try:
            answer = worker.ask(entry, self._context.start_timeout)
            if self._context.tap:
                worker.ask({"op": "find_leftovers"}, _HOUSEKEEPING_SECONDS)
        except BaseException as error:
            _end_and_raise(worker, error)
        return answer


class BorrowedWorker:
    """A worker that one caller has until `give_back`.

    After any error but the user's, it is gone.
    """

    def __init__(self, pool: Pool[Worker], context: Context, call_tool: CallTool | None) -> None:
        self._pool, self._seconds, self._call_tool = pool, context.timeout, call_tool
        self._is_tapped = context.tap is not None
        self.worker, self.is_gone = pool.take(), False

    def ask(self, request: Message) -> Message:
        try:
            return self.worker.ask(request, self._seconds, self._call_tool)
        except UserCodeError:
            raise
        except BaseException as error:
            self.is_gone = True
            self._pool.discard(self.worker)
            _end_and_raise(self.worker, error)

    @property
    def listener(self) -> "TapListener | None":
        return self.worker.listener

    def give_back(self) -> None:
        if self._is_tapped and not self.is_gone and self._has_leftovers():
            # Their requests would pass for the next trial's.
            self._pool.discard(self.worker)
        elif not self.is_gone:
            self._pool.give_back(self.worker)

    def _has_leftovers(self) -> bool:
        with suppress(AgentError):
            return bool(self.worker.ask({"op": "find_leftovers"}, self._seconds)["found"])
        return True


def _end_and_raise(worker: Worker, error: BaseException) -> NoReturn:
    ending = worker.explain_end()
    if isinstance(error, Ended):
        raise AgentError(f"the process {ending}") from None
    raise error

"""Starts worker processes, by forking wherever that is safe.

A fork server holds only Python and evalkit's own worker code. A template forks from it and imports
the agent, and each worker forks from the template. Neither of the two ever calls the agent,
so no worker inherits another's cache.
"""

import atexit
import os
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from evalkit.adapters.base import CannotStart, Context, Variant
from evalkit.adapters.environment import agent_variables
from evalkit.adapters.python.preloading import Preloader, preloader_of
from evalkit.model.errors import AgentError, AgentTimeout
from evalkit.model.wording import clip
from evalkit.syntax.json_data import decode
from evalkit.system import cleanup
from evalkit.system.channel import Message
from evalkit.system.child import Deadline, Ended, cannot_run
from evalkit.system.own_process import OwnProcess
from evalkit.system.pool import Pool

if TYPE_CHECKING:
    from evalkit.adapters.tap.lines import Line

CallTool = Callable[[str, Any], Any]

_HOUSEKEEPING_SECONDS = 30
_LONGEST_ERROR = 2000
_HOST = "evalkit.adapters.python.host"


class UserCodeError(AgentError):
    """The user's code raised. Its process can be used again."""


class Worker(OwnProcess):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._parent_lock = threading.Lock()
        self._forked_from: Worker | None = None
        self.line: Line | None = None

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
        if self.line:
            self.line.close()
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


_fork_servers: dict[tuple[Any, ...], Worker] = {}
_fork_server_lock = threading.Lock()


def fork_server(variant: Variant, python: str = sys.executable) -> Worker:
    """Call this early, and Python starts up while the cases are still loading."""
    env = _read_at_start(variant)
    key = (*env.items(), python)
    with _fork_server_lock:
        if key not in _fork_servers:
            _fork_servers[key] = _spawn(env, python)
            atexit.register(_fork_servers[key].stop)
        return _fork_servers[key]


def stop_fork_servers(folder: str) -> None:
    """Those that were started for a folder which is going: this process may live much longer."""
    with _fork_server_lock:
        for key in [key for key in _fork_servers if any(folder in "".join(part) for part in key)]:
            _fork_servers.pop(key).stop()


def _spawn(env: dict[str, str], python: str) -> Worker:
    try:
        return Worker.start(_HOST, env, python=python)
    except OSError as error:
        cause = cannot_run([python], error)
        raise AgentError(f"{cause}; create that environment, or correct `python`") from None


def interpreter(context: Context) -> str:
    """Links are not followed: a virtual environment's Python is a link out of it."""
    if context.python is None:
        return sys.executable
    name = os.path.expanduser(context.python)
    return os.path.normpath(context.root / name) if os.sep in name else name


def _read_at_start(variant: Variant) -> dict[str, str]:
    """Python reads these when it starts, so a fork server serves only those who agree on them."""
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
        return BorrowedWorker(self._pool, self._context.timeout, call_tool)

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
        if self._context.tap and (inherited := self._template.line):
            try:
                worker.line = self._context.tap.open_line()
                inherited.add_fork(worker.pid, worker.line)
                ports = (inherited.host, inherited.port, worker.line.port)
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
                worker = fork_server(variant, self._python).fork()
        worker = worker or _spawn(variant.env, self._python)
        try:
            worker.line = self._open_line()
        except BaseException as error:
            _end_and_raise(worker, error)
        return worker, self._load(worker, self._entry_on(worker.line))["can_fork"]

    def _enter_preloaded(self, preloader: Preloader) -> tuple[Worker, bool] | None:
        line, env = self._open_line(), _read_at_start(self._context.variant)
        entry, agent = self._entry_on(line), repr((self._entry, self._python, env))
        port = line.port if line else 0
        forked = preloader.fork(entry, agent, port, lambda: _spawn(env, self._python))
        if not forked:
            if line:
                line.close()
            return None
        worker, first_port = forked
        worker.line = line
        answer = self._load(worker, entry | {"ports": line and (line.host, first_port, port)})
        if answer["is_outdated"]:
            worker.stop()
            return None
        return worker, answer["can_fork"]

    def _open_line(self) -> "Line | None":
        return self._context.tap.open_line() if self._context.tap else None

    def _entry_on(self, line: "Line | None") -> Message:
        env = cleanup.environment(agent_variables(self._context, line=line))
        return self._entry | {"env": env, "trace": self._context.variant.trace}

    def _load(self, worker: Worker, entry: Message) -> Message:
        try:
            answer = worker.ask(entry, self._context.start_timeout)
            if worker.line:
                worker.ask({"op": "find_leftovers"}, _HOUSEKEEPING_SECONDS)
        except BaseException as error:
            _end_and_raise(worker, error)
        return answer


class BorrowedWorker:
    """One caller has it until `give_back`. After any error but UserCodeError, it is gone."""

    def __init__(self, pool: Pool[Worker], seconds: float, call_tool: CallTool | None) -> None:
        self._pool, self._seconds, self._call_tool = pool, seconds, call_tool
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
    def line(self) -> "Line | None":
        return self.worker.line

    def give_back(self) -> None:
        if self.line and not self.is_gone and self._has_leftovers():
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

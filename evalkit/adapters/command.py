"""The `command` adapter: any program, through JSON lines or plain text."""

import time
from typing import Any, Literal

import msgspec

from evalkit.adapters.base import Adapter, CannotStart, Context, Conversation, Session
from evalkit.adapters.environment import AgentProgram, TappableSettings, remove_doubtful_bytecode
from evalkit.core.errors import AgentError, AgentTimeout
from evalkit.core.wording import show
from evalkit.suite.config import Command
from evalkit.syntax.json_data import decode
from evalkit.system.processes import Deadline, Ended, Pool, Program, cannot_run

_EXIT_GRACE_SECONDS = 1.0
_LATE_REQUEST_SECONDS = 2.0
_STDOUT_ADVICE = "stdout is for one JSON reply to each request; print anything else to stderr"


class CommandSettings(TappableSettings, frozen=True, kw_only=True):
    run: Command
    env: dict[str, str] = msgspec.field(default_factory=dict)
    mode: Literal["json", "jsonl", "text"] = "json"


def request_of(conversation: Conversation, input: Any) -> dict[str, Any]:
    return {
        "conversation": conversation.id,
        "turn": len(conversation.history) + 1,
        "input": input,
        "given": conversation.given,
        "history": conversation.history,
    }


class CommandAdapter(Adapter):
    settings_type = CommandSettings

    def __init__(self, settings: CommandSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not context.workspace:
            remove_doubtful_bytecode(context)
        self.pool = Pool(self._start_program)
        self.has_started = False
        """Whether any process got as far as reading a request."""

    def open(self, conversation: Conversation) -> Session:
        session = _TextSession if self.settings.mode == "text" else _JsonSession
        return session(self, conversation)

    def close(self) -> None:
        # End of input lets a program flush its own files before it is killed.
        for program in self.pool.idle:
            program.close_input()
        end = time.monotonic() + _EXIT_GRACE_SECONDS
        for program in list(self.pool.idle):
            program.await_exit(max(0, end - time.monotonic()))
        self.pool.close()

    def _start_program(self) -> AgentProgram:
        try:
            return AgentProgram(self.settings.run, self.context, self.settings.env)
        except (OSError, ValueError) as error:
            message = cannot_run(self.settings.run, error)
            raise (AgentError if self.has_started else CannotStart)(message) from None


class _TextSession(Session):
    def __init__(self, adapter: CommandAdapter, conversation: Conversation) -> None:
        self.adapter, self.conversation = adapter, conversation

    def send(self, input: Any) -> str:
        self.adapter.context.count_turn(self.conversation)
        program = self.adapter.pool.take()
        program.hold(self.conversation)
        self.adapter.has_started = True
        deadline = Deadline(self.adapter.context.timeout)
        try:
            data = input.encode() if isinstance(input, str) else msgspec.json.encode(input)
            program.send(data, deadline)
            if program.run_to_end(deadline) != 0:
                raise AgentError(f"the program {program.explain_end()}")
            return program.output.decode().removesuffix("\n").removesuffix("\r")
        except UnicodeDecodeError as error:
            raise AgentError(f"the program's output is not UTF-8: {error}") from None
        except AgentTimeout as error:
            raise AgentTimeout(f"{error}{program.last_words()}") from None
        finally:
            self.adapter.pool.discard(program)


class _JsonSession(Session):
    def __init__(self, adapter: CommandAdapter, conversation: Conversation) -> None:
        self.adapter, self.conversation = adapter, conversation
        self.program: AgentProgram | None = None

    def send(self, input: Any) -> Any:
        self.adapter.context.count_turn(self.conversation)
        while True:
            is_first_turn = self.program is None
            program = self.program = self.program or self._take()
            try:
                return self._exchange(program, input)
            except Ended:
                unread = program.left_input_unread()
                program.await_exit(_EXIT_GRACE_SECONDS)
                message = f"the program {program.explain_end()}"
                self._discard()
                # It served an earlier conversation and left: this request never reached it.
                if unread and is_first_turn and program.replies:
                    continue
                if unread and not self.adapter.has_started:
                    raise CannotStart(f"before it read a request, {message}") from None
                self.adapter.has_started = True
                raise AgentError(f"before it replied, {message}") from None
            except AgentError as error:
                self._discard()
                if isinstance(error, AgentTimeout):
                    advice = "a reply is one line, flushed"
                    raise AgentTimeout(f"{error} ({advice}){program.last_words()}") from None
                raise

    def close(self) -> None:
        if self.program and self.adapter.context.tap:
            # If it lived on, a late request of this trial would pass for the next one's.
            self.program.close_input()
            self.program.await_exit(_LATE_REQUEST_SECONDS)
            self._discard()
        elif self.program:
            self.adapter.pool.give_back(self.program)

    def _take(self) -> AgentProgram:
        while True:
            program = self.adapter.pool.take()
            if not program.replies:
                return program
            program.drain()
            if not program.output.strip() and not program.has_exited():
                program.forget_log()
                return program
            self.adapter.pool.discard(program)

    def _discard(self) -> None:
        if self.program:
            self.adapter.pool.discard(self.program)
        self.program = None

    def _exchange(self, program: AgentProgram, input: Any) -> Any:
        deadline = Deadline(self.adapter.context.timeout)
        if self.conversation.history:
            program.drain()
            _refuse_surplus(program)
        else:
            program.hold(self.conversation, once_read=True)
        outgoing = request_of(self.conversation, input)
        while True:
            program.send_json(outgoing, deadline)
            message = _read_message(program, deadline)
            self.adapter.has_started = True
            if not isinstance(message, dict) or "call" not in message:
                _refuse_surplus(program)
                program.replies += 1
                return message
            call = message["call"]
            if not isinstance(call, dict) or not isinstance(call.get("name"), str):
                raise AgentError(f"a tool call is {{name, args}}, but this one is {show(call)}")
            outgoing = self.conversation.call_tool(call["name"], call.get("args"))


def _read_message(program: Program, deadline: Deadline) -> Any:
    while not (line := program.read_line(deadline)).strip():
        pass
    try:
        return decode(line)
    except ValueError:
        seen = show(line.decode(errors="replace"))
        raise AgentError(
            f"the program printed {seen}, which is not JSON; {_STDOUT_ADVICE}"
        ) from None


def _refuse_surplus(program: Program) -> None:
    """Refuses output after a reply, since nobody could tell which of the two is the reply."""
    if surplus := program.output.strip():
        seen = show(surplus.decode(errors="replace"))
        raise AgentError(f"after its reply the program printed {seen}; {_STDOUT_ADVICE}")

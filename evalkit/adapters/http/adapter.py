"""The `http` adapter: a turn is one request, and one more for each tool call."""

import base64
import threading
import time
from typing import Any

import httpx2
import jmespath
from msgspec.structs import replace

from evalkit.adapters.base import Adapter, CannotStart, Context, Conversation, Session
from evalkit.adapters.http.requests import PORT, AgentRequest, HttpSettings, TurnRequests
from evalkit.adapters.http.sending import AgentResponse, Sender
from evalkit.adapters.http.server import Server, ServerProcess
from evalkit.adapters.http.streams import join
from evalkit.adapters.replies import REPLY_KEYS, observe
from evalkit.adapters.retries import LONGEST_WAIT_SECONDS, Retrier, Transient
from evalkit.core import secrets
from evalkit.core.errors import AgentError, AgentTimeout, OutOfCalls
from evalkit.core.wording import clip, show
from evalkit.providers.parts import BrokenReply
from evalkit.providers.registry import api_of_event, api_of_reply
from evalkit.syntax.json_data import mend

_SHORTEST_PATIENCE_SECONDS = 5.0


class HttpAdapter(Adapter):
    settings_type = HttpSettings

    def __init__(self, settings: HttpSettings, context: Context) -> None:
        # A stream is mapped event by event, so sessions map, and the runner must not again.
        super().__init__(replace(settings, map={}), context)
        self.configured = settings
        address = _address(settings)
        patience = min(max(context.timeout, _SHORTEST_PATIENCE_SECONDS), LONGEST_WAIT_SECONDS)
        self.retrier = Retrier(settings.retries, patience)
        self._next_slot, self._slot_lock = 0.0, threading.Lock()
        self.one_at_a_time = threading.Lock()
        self.sender = Sender(settings, address)
        try:
            self.server = Server(settings, context, address.host) if settings.start else None
        except BaseException:
            self.sender.close()
            raise

    def open(self, conversation: Conversation) -> Session:
        session = _HttpSession(self, conversation)
        # Nothing in a server's request says which conversation it is for.
        if self.context.tap or self.context.proxy:
            self.one_at_a_time.acquire()
        return session

    def close(self) -> None:
        self.retrier.close()
        self.sender.close()
        if self.server:
            self.server.close()

    def keep_to_rate(self) -> None:
        if rate := self.configured.rate:
            with self._slot_lock:
                self.retrier.wait(max(0, self._next_slot - time.monotonic()))
                self._next_slot = time.monotonic() + 1 / rate


class _HttpSession(Session):
    def __init__(self, adapter: HttpAdapter, conversation: Conversation) -> None:
        self._adapter, self._conversation = adapter, conversation
        self._settings = adapter.configured
        self._client = adapter.sender.new_client()
        self._carried: dict[str, Any] = {}
        self._answered_by: ServerProcess | None = None
        self._seconds_left = 0.0

    def send(self, input: Any) -> Any:
        self._require_carried()
        self._seconds_left = self._adapter.context.timeout
        requests = TurnRequests(self._settings, self._conversation, input, self._carried)
        request = requests.opening()
        pieces: list[Any] = []
        while True:
            answer = self._deliver(request)
            calls = [mend(piece["call"]) for piece in answer.pieces if _is_call(piece)]
            pieces += [self._carry_from(piece) for piece in answer.pieces if not _is_call(piece)]
            if not calls:
                break
            request = requests.answering(self._call_tool(calls))
        if answer.is_stream or len(pieces) > 1:
            return join(pieces, self._settings.map, self._settings.failures)
        return observe(pieces[0], self._settings.map, self._settings.failures)

    def close(self) -> None:
        if self._adapter.context.tap or self._adapter.context.proxy:
            self._adapter.one_at_a_time.release()

    def _call_tool(self, calls: list[Any]) -> dict[str, Any]:
        call, *others = calls
        if others or not isinstance(call, dict) or not isinstance(call.get("name"), str):
            seen = show(calls if others else call)
            raise AgentError(f"a response may hold one call, as {{name, args}}, but has {seen}")
        return self._conversation.call_tool(call["name"], call.get("args"))

    def _carry_from(self, piece: Any) -> Any:
        """Keeps what `carry` names, and returns the piece without the keys that serve only that."""
        carry = self._settings.carry
        if not carry or not isinstance(piece, dict):
            return piece
        for name, expression in carry.items():
            try:
                if (value := jmespath.search(expression, piece)) is not None:
                    self._carried[name] = mend(value)
            except (ValueError, TypeError, ArithmeticError) as error:
                raise AgentError(f"carry.{name} = {show(expression)} failed: {error}") from None
        if not (self._settings.map or api_of_reply(piece) or api_of_event(piece)):
            for key in {each.partition(".")[0] for each in carry.values()}.difference(REPLY_KEYS):
                piece.pop(key, None)
        return piece

    def _require_carried(self) -> None:
        """Fails if a value to carry is missing, as the server would begin a new conversation."""
        for name, expression in self._settings.carry.items():
            if self._conversation.history and name not in self._carried:
                raise AgentError(f"carry.{name} = {show(expression)} found nothing in any reply")

    def _deliver(self, request: AgentRequest) -> AgentResponse:
        adapter, calls_before = self._adapter, self._conversation.calls
        try:
            return adapter.retrier.run(lambda: self._attempt(request))
        except OutOfCalls:
            raise
        except AgentError as error:
            has_tried = self._conversation.calls > calls_before
            if adapter.server or adapter.sender.has_connected or not has_tried:
                raise
            failure = error
        if isinstance(failure, AgentTimeout):
            raise CannotStart(f"cannot connect to {clip(self._settings.url)}: {failure}")
        raise CannotStart(f"{failure}; check url, and run the server or give the adapter `start`")

    def _attempt(self, request: AgentRequest) -> AgentResponse:
        adapter = self._adapter
        adapter.context.count_turn(self._conversation)
        adapter.keep_to_rate()
        process = adapter.server.running() if adapter.server else None
        if self._answered_by and self._answered_by is not process:
            raise AgentError(f"in the middle of this conversation, {self._answered_by.condition()}")
        if process:
            process.hold(self._conversation)
        port, asked_at = process.port if process else 0, time.monotonic()
        try:
            answer = adapter.sender.send(self._client, request, port, self._seconds_left)
        except TimeoutError:
            if process:
                process.note_stall(asked_at)
            message = f"timed out after {round(adapter.context.timeout, 2):g} s"
            raise AgentTimeout(_with_condition(message, process)) from None
        except BrokenReply as error:
            kind = Transient if self._settings.idempotent else AgentError
            raise kind(_with_condition(str(error), process)) from None
        finally:
            self._seconds_left -= time.monotonic() - asked_at
        if process:
            process.note_answer()
        self._answered_by = process
        return answer


def _address(settings: HttpSettings) -> httpx2.URL:
    if faults := [message for _, message in settings.address_faults()]:
        raise CannotStart("; ".join(faults))
    try:
        address = httpx2.URL(settings.url.replace(PORT, "1"))
    except httpx2.InvalidURL as error:
        raise CannotStart(f"url is {show(settings.url)}: {error}") from None
    if address.userinfo:
        # They are sent in this form, which a server may echo.
        pair = f"{address.username}:{address.password}"
        secrets.register("URL_CREDENTIALS", base64.b64encode(pair.encode()).decode())
    return address


def _is_call(piece: Any) -> bool:
    return isinstance(piece, dict) and piece.keys() == {"call"}


def _with_condition(message: str, process: ServerProcess | None) -> str:
    return f"{message}\n{process.condition()}" if process else message

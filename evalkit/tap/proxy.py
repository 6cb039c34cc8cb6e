"""The tap: it takes an agent's requests to its model, and answers each from its trial's source."""

import functools
import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urljoin, urlsplit

from evalkit.adapters.base import Context, Conversation
from evalkit.adapters.environment import TappableSettings, TapSettings
from evalkit.core.errors import AgentError, NoAnswer
from evalkit.core.limits import MAX_REQUEST_BYTES
from evalkit.core.trials import Step
from evalkit.providers.transport import (
    Cancellation,
    Decoder,
    Headers,
    HttpRequest,
    HttpResponse,
    Transport,
    header,
    passed_on,
)
from evalkit.tap.routes import Route, Routes, placeholder_keys
from evalkit.tap.server import AgentConnection, Listener, Refusal, TooLarge
from evalkit.tap.tool_stubs import ToolStubs, WholeResponse
from evalkit.tap.traffic import TappedRequest, TrialTraffic, may_hold_conversation
from evalkit.tap.web import WebTraffic
from evalkit.tapes.source import Miss, Source, Upstream

_GRACE_SECONDS = 2.0
"""A client stops at a stream's last event, so the end of the body may come a little later."""
_MOST_REDIRECTS = 10
_KEY_HEADERS = ("authorization", "cookie", "api-key", "x-api-key", "x-goog-api-key")


@dataclass(eq=False)
class _OpenRequest:
    """A request that is being answered."""

    agent: AgentConnection
    cancellation: Cancellation = field(default_factory=Cancellation)
    has_response: bool = False
    is_broken: bool = False

    @property
    def is_given_up(self) -> bool:
        return not self.has_response and self.agent.has_left()


class TappedTrial:
    """Answers and reads the requests of one trial.

    `error` is the first thing that spoilt the trial, whatever the agent made of it.
    """

    def __init__(
        self,
        conversation: Conversation,
        source: Source,
        transport: Transport,
        traffic: TrialTraffic | None,
    ) -> None:
        self.conversation, self._source = conversation, source
        self._transport, self._traffic = transport, traffic
        self._begin = traffic.begin if traffic else TappedRequest
        self.stubs: ToolStubs | None = None
        self.web = WebTraffic(source)
        if traffic:
            self.web.on_request = traffic.note_request
        self.error: AgentError | None = None
        self._trouble = ""
        """What last went wrong with upstream. It may explain a crash."""
        self.requests = 0
        self.seen: dict[str, Any] | None = None
        """What the turn had shown, up to a request that its recording lacks."""
        self._unpaid: list[tuple[str | None, dict[str, int] | None, bool, str]] = []
        self._open: set[_OpenRequest] = set()
        self._handshakes = 0
        self._changed = threading.Condition()

    def serve(self, agent: AgentConnection, route: Route, request: HttpRequest) -> None:
        state, reading = _OpenRequest(agent), None
        with self._changed:
            self.requests += may_hold_conversation(request.path)
            for earlier in self._open:
                if earlier.is_given_up:
                    earlier.cancellation.cancel()
            self._open.add(state)
        try:
            if self.stubs:
                ask = functools.partial(self._ask_whole, route, state)
                answered = self.stubs.answer(request, _decoded(request), ask)
                if isinstance(answered, WholeResponse):
                    state.has_response = True
                    agent.begin(HttpResponse(answered.status, answered.headers, (b for b in [b""])))
                    agent.end(answered.body)
                    return
                request = answered
            reading = self._begin(request.path, _decoded(request))
            response = self._source.answer(request, lambda each: self._send(route, each, state))
            self._relay(route, response, reading, state)
        except Miss as miss:
            if reading:
                reading.finish(None)
            if self._traffic and not self.error:
                with suppress(AgentError):
                    self.seen = self._traffic.take_turn()
            self.refuse(agent, miss)
        except OSError as error:
            if not state.cancellation.is_cancelled and route.upstream:
                self._trouble = (
                    f"the tap got no whole reply from {route.upstream.hostname}: {error}"
                )
            state.is_broken = True  # before the agent hears of it, and its error is worded
            agent.hang_up()
        except Exception as error:  # unreported, it would leave a gap in what was observed
            self.refuse(agent, error, has_response=state.has_response)
        finally:
            if reading:
                reading.finish(None)
            with self._changed:
                self._open.remove(state)
                self._changed.notify_all()

    def serve_web(self, agent: AgentConnection, request: HttpRequest, send: Upstream) -> None:
        """Answers a request that is not to a model."""
        try:
            self.web.serve(agent, request, _decoded(request), send)
        except Refusal as refusal:
            agent.refuse(str(refusal), 403)
        except OSError:  # the agent meets the failure as it would without the tap
            agent.hang_up()
        except Exception as error:  # unreported, it would leave a gap in what was observed
            self.refuse(agent, error)

    def refuse(
        self, agent: AgentConnection, error: Exception, *, has_response: bool = False
    ) -> None:
        if not isinstance(error, AgentError):
            is_worded = isinstance(error, NoAnswer)
            self.error = self.error or AgentError(
                str(error) if is_worded else f"the tap cannot handle a request: {error!r}"
            )
        else:
            self.error = self.error or error
        if has_response:
            agent.hang_up()
        else:
            agent.refuse(str(error), 413 if isinstance(error, TooLarge) else 400)

    @contextmanager
    def handshake(self) -> Iterator[None]:
        """Keeps the turn open meanwhile, since a client knows first that it rejects the tap."""
        with self._changed:
            self._handshakes += 1
        try:
            yield
        finally:
            with self._changed:
                self._handshakes -= 1
                self._changed.notify_all()

    def await_handshakes(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._handshakes, _GRACE_SECONDS)

    def take_turn(self) -> dict[str, Any]:
        """Returns the fields that the requests since the last call show."""
        self.await_handshakes()
        self._settle(_GRACE_SECONDS)
        if self.error:
            raise self.error
        return self._traffic.take_turn() if self._traffic else {}

    def take_steps(self) -> tuple[Step, ...]:
        return self._traffic.take_steps() if self._traffic else ()

    def take_broken_turn(self) -> list[Any]:
        """Ends a turn that went wrong, and returns the actions that can still be read."""
        self.cut_off()
        for _ in range(2):  # a second reading gives what came before an unreadable request
            with suppress(AgentError):
                seen = self._traffic.take_turn() if self._traffic else {}
                return list((self.seen or seen).get("actions", ()))
        return []

    def asides(self, reply: str) -> str:
        return self._traffic.asides(reply) if self._traffic else ""

    def require_answer(self) -> None:
        """Spoils the trial if its model was asked and never answered."""
        if self._traffic and (path := self._traffic.unanswered):
            said = f"the model answered no request to {path}; check its key, name and address"
            self.error = self.error or self.with_trouble(AgentError(said))

    def with_trouble(self, error: AgentError) -> AgentError:
        with self._changed:
            is_waiting = any(not (f.has_response or f.is_broken) for f in self._open)
        note = "the model had not answered a request" if is_waiting else self._trouble
        return type(error)(f"{error}\n{note}") if note else error

    def finish(self, *, is_whole: bool) -> None:
        self.web.has_ended.set()
        self._settle(_GRACE_SECONDS if is_whole else 0)
        self._pay()
        try:
            self._source.finish(is_whole=is_whole and not self.error)
        except NoAnswer as error:
            self.error = self.error or AgentError(str(error))

    def cut_off(self) -> None:
        self._settle(0)

    def absorb(self, outside: "TappedTrial") -> None:
        """Adds to this trial the calls and cost that belong to none, so that totals hold."""
        with outside._changed:
            if not outside._open:
                outside._pay()
                own, theirs = self.conversation, outside.conversation
                own.calls += theirs.calls
                own.bill = theirs.bill + own.bill if theirs.bill else own.bill
                theirs.calls, theirs.bill = 0, None
        if error := outside.error:
            self.error = self.error or type(error)(f"outside any trial, as on import: {error}")

    def _settle(self, seconds: float) -> None:
        """Waits for the requests that are still open, and ends those that take too long."""
        with self._changed:
            self._changed.wait_for(lambda: all(f.is_given_up for f in self._open), seconds)
            late = set(self._open)
            for state in late:
                state.cancellation.cancel()
                state.agent.hang_up()
            self._changed.wait_for(lambda: late.isdisjoint(self._open), _GRACE_SECONDS)

    def _pay(self) -> None:
        """Charges for the replies so far.

        It is put off if it can be, as prices are slow to load.
        """
        with self._changed:
            while self._unpaid:
                self.conversation.charge(*self._unpaid.pop())

    def _send(self, route: Route, request: HttpRequest, state: _OpenRequest) -> HttpResponse:
        if route.upstream is None:
            advice = f"export {route.variable} with its real address, or set tap.{route.provider}"
            raise NoAnswer(f"the tap does not know where {route.variable} leads; {advice}")
        self.conversation.count_call()
        url, target = route.upstream, route.target(request.path)
        for _ in range(_MOST_REDIRECTS):  # a client that followed one would leave the tap
            response = self._transport.send(url, target, request, state.cancellation)
            place = header(response.headers, "location")
            if response.status not in (307, 308) or not place:
                return response
            deque(response.chunks, maxlen=0)
            moved = urlsplit(urljoin(urljoin(url.geturl(), target), place))
            if (moved.scheme, moved.netloc) != (url.scheme, url.netloc):
                request = replace(request, headers=passed_on(request.headers, *_KEY_HEADERS))
            url, target = moved, moved._replace(scheme="", netloc="", fragment="").geturl()
        raise NoAnswer(f"{route.address} redirects without end; check the model's address")

    def _ask_whole(self, route: Route, state: _OpenRequest, request: HttpRequest) -> WholeResponse:
        """Asks the source and reads its reply, of which the agent gets nothing yet."""
        reading, body = self._begin(request.path, _decoded(request)), bytearray()
        try:
            response = self._source.answer(request, lambda each: self._send(route, each, state))
            decoder = Decoder(response.headers)
            try:
                for piece in (each for chunk in response.chunks for each in decoder.decode(chunk)):
                    reading.feed(piece)
                    body += piece
                    if len(body) > MAX_REQUEST_BYTES:
                        raise NoAnswer("the model's reply is too large to hold back for the stubs")
            finally:
                self._end_reply(route, response, reading)
        finally:
            reading.finish(None)
        headers = passed_on(response.headers, "content-length", "content-encoding")
        return WholeResponse(response.status, headers, bytes(body), reading.reply)

    def _end_reply(self, route: Route, response: HttpResponse, reading: TappedRequest) -> None:
        response.chunks.close()
        reading.holds_no_call = response.holds_no_call
        reading.finish(response.status, header(response.headers, "content-type"))
        if not response.is_scripted:
            self._unpaid.append((reading.model, reading.usage, response.is_replayed, route.address))
        if self.conversation.budget.max_cost is not None:
            self._pay()

    def _relay(
        self, route: Route, response: HttpResponse, reading: TappedRequest, state: _OpenRequest
    ) -> None:
        agent, decoder, state.has_response = state.agent, Decoder(response.headers), True
        is_limited = self.conversation.budget.max_cost is not None
        # The agent's next request must find this one recorded, so the end waits for the source.
        stated = header(response.headers, "content-length")
        to_come, last, left_at = int(stated) if stated.isdigit() else math.inf, b"", None
        try:
            agent.begin(response, waits=response.is_replayed and stated.isdigit())
            for chunk in response.chunks:
                to_come -= len(chunk)
                if to_come > 0:
                    agent.write(chunk)
                    _feed(reading, decoder, chunk)
                else:
                    last += chunk
                if agent.is_gone:
                    left_at = left_at or time.monotonic()
                    if time.monotonic() - left_at > _GRACE_SECONDS:
                        return
            if not is_limited:  # under a limit, it must find this one paid for as well
                agent.end(last)
            _feed(reading, decoder, last)
        finally:
            self._end_reply(route, response, reading)
        if is_limited:
            agent.end(last)


def _feed(reading: TappedRequest, decoder: Decoder, chunk: bytes) -> None:
    for piece in decoder.decode(chunk) if chunk else ():
        reading.feed(piece)


def _decoded(request: HttpRequest) -> bytes:
    body = bytearray()
    for piece in Decoder(request.headers).decode(request.body):
        body += piece
        if len(body) > MAX_REQUEST_BYTES:
            raise TooLarge
    return bytes(body)


@functools.cache
def _own_listener() -> Listener:
    return Listener(lambda listener, agent: agent.hang_up())


class Tap:
    """The tap of one started adapter.

    `outside` stands for all that is no trial, such as an import.
    """

    def __init__(
        self,
        settings: TappableSettings,
        context: Context,
        outside: Conversation,
        outside_source: Source,
        *,
        is_keyless: bool = False,
        tool_keys: Mapping[str, str] | None = None,
    ) -> None:
        own: Mapping[str, str] = getattr(settings, "env", {})
        environment = {**os.environ, **own, **context.variant.env}
        table = settings.tap if isinstance(settings.tap, TapSettings) else TapSettings()
        self._routes = Routes(table, environment)
        self._keys = placeholder_keys(environment, list(table.env)) if is_keyless else {}
        lacking = {
            name: key for name, key in (tool_keys or {}).items() if not environment.get(name)
        }
        self._keys = lacking | self._keys
        self._transport = Transport(environment, context.start_timeout)
        self._error_when, self._actors = settings.failures, table.actors
        self._trials: dict[str | None, TappedTrial] = {}
        self.outside = TappedTrial(outside, outside_source, self._transport, None)
        self.has_traffic = False
        """Whether any trial's request has come through."""

    def listen(self) -> Listener:
        return Listener(self.serve)

    def own_listener(self) -> Listener:
        listener = _own_listener()
        listener.serve = self.serve
        return listener

    def variables(self, port: int) -> dict[str, str]:
        return self._routes.variables(port) | self._keys

    def begin(self, conversation: Conversation, source: Source) -> TappedTrial:
        traffic = TrialTraffic(self._error_when, self._actors)
        trial = TappedTrial(conversation, source, self._transport, traffic)
        self._trials[conversation.id] = trial
        return trial

    def explain(self, trial: TappedTrial, error: AgentError) -> AgentError:
        """Returns the error that best accounts for a turn that went wrong."""
        trial.await_handshakes()
        return trial.error or self.outside.error or trial.with_trouble(error)

    def end(self, trial: TappedTrial, *, is_whole: bool) -> None:
        del self._trials[trial.conversation.id]
        trial.finish(is_whole=is_whole)
        trial.absorb(self.outside)

    def close(self) -> None:
        for trial in list(self._trials.values()):
            trial.cut_off()
        self.outside.finish(is_whole=not self._trials)
        self._transport.close()

    def serve(self, listener: Listener, agent: AgentConnection) -> None:
        self.answer(listener, agent, *agent.read_head())

    def trial_on(self, listener: Listener, *, asks_model: bool = False) -> TappedTrial:
        """Returns the trial that a request on this port belongs to."""
        trial = None if listener.is_starting() else self._trials.get(listener.conversation)
        if trial and asks_model:
            self.has_traffic = True
        return trial or self.outside

    def answer(
        self, listener: Listener, agent: AgentConnection, method: str, target: str, headers: Headers
    ) -> None:
        trial = self.trial_on(listener, asks_model=may_hold_conversation(target))
        try:
            body = agent.read_body(headers)
        except TooLarge as error:
            return trial.refuse(agent, error)
        if header(headers, "upgrade").lower() == "websocket":
            return trial.refuse(agent, NoAnswer("the tap cannot pass on a WebSocket; use HTTP"))
        if (found := self._routes.find(target, headers)) is None:
            path = target.partition("?")[0]
            advice = "have the client add its path to the whole base URL"
            return trial.refuse(agent, NoAnswer(f"the agent asked the tap for {path}; {advice}"))
        route, path = found
        return trial.serve(agent, route, HttpRequest(route.provider, method, path, headers, body))

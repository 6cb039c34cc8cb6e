"""The traffic of one trial: each request is answered by its source, passed on, and read."""

import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from evalkit.adapters.base import Conversation
from evalkit.adapters.tap.caller import Caller, TooLarge
from evalkit.adapters.tap.headers import Decoder, header
from evalkit.adapters.tap.routes import Route
from evalkit.adapters.tap.source import Miss, NoAnswer, Request, Response, Source
from evalkit.adapters.tap.upstream import Cord, Upstreams
from evalkit.model.errors import AgentError
from evalkit.model.limits import MAX_REQUEST_BYTES
from evalkit.traffic.tapped import Reading, TrialTraffic

_GRACE_SECONDS = 2.0
"""A client stops at a stream's last event, so the end of the body may come a little later."""


@dataclass(eq=False)
class _Flight:
    """A request that is being answered."""

    caller: Caller
    cord: Cord = field(default_factory=Cord)
    has_response: bool = False
    is_broken: bool = False

    @property
    def is_given_up(self) -> bool:
        return not self.has_response and self.caller.has_left()


class TappedTrial:
    """`error` is the first thing that spoilt the trial, whatever the agent made of it."""

    def __init__(
        self,
        conversation: Conversation,
        source: Source,
        upstreams: Upstreams,
        traffic: TrialTraffic | None,
    ) -> None:
        self.conversation, self._source = conversation, source
        self._upstreams, self._traffic = upstreams, traffic
        self._begin = traffic.begin if traffic else Reading
        self.error: AgentError | None = None
        self._trouble = ""
        """What last went wrong with upstream. It may explain a crash."""
        self.requests = 0
        self.seen: dict[str, Any] | None = None
        """What the turn had shown, up to a request that its recording lacks."""
        self._unpaid: list[tuple[str | None, dict[str, int] | None, bool, str]] = []
        self._flights: set[_Flight] = set()
        self._changed = threading.Condition()

    def serve(self, caller: Caller, route: Route, request: Request) -> None:
        flight, reading = _Flight(caller), None
        with self._changed:
            self.requests += 1
            for earlier in self._flights:
                if earlier.is_given_up:
                    earlier.cord.cut()
            self._flights.add(flight)
        try:
            reading = self._begin(request.path, _decoded(request))
            response = self._source.answer(request, lambda each: self._send(route, each, flight))
            self._relay(route, response, reading, flight)
        except Miss as miss:
            if reading and self._traffic and not self.error:
                reading.finish(None)
                with suppress(AgentError):
                    self.seen = self._traffic.take_turn()
            self.refuse(caller, miss)
        except OSError as error:
            if not flight.cord.is_cut and route.upstream:
                self._trouble = (
                    f"the tap got no whole reply from {route.upstream.hostname}: {error}"
                )
            flight.is_broken = True  # before the agent hears of it, and its error is worded
            caller.hang_up()
        except Exception as error:  # unreported, it would leave a gap in what was observed
            self.refuse(caller, error, has_response=flight.has_response)
        finally:
            if reading:
                reading.finish(None)
            with self._changed:
                self._flights.remove(flight)
                self._changed.notify_all()

    def refuse(self, caller: Caller, error: Exception, *, has_response: bool = False) -> None:
        if not isinstance(error, AgentError):
            is_worded = isinstance(error, NoAnswer)
            self.error = self.error or AgentError(
                str(error) if is_worded else f"the tap cannot handle a request: {error!r}"
            )
        else:
            self.error = self.error or error
        if has_response:
            caller.hang_up()
        else:
            caller.refuse(str(error), 413 if isinstance(error, TooLarge) else 400)

    def take_turn(self) -> dict[str, Any]:
        """What the requests since the last call show."""
        self._settle(_GRACE_SECONDS)
        if self.error:
            raise self.error
        return self._traffic.take_turn() if self._traffic else {}

    def with_trouble(self, error: AgentError) -> AgentError:
        with self._changed:
            is_waiting = any(not (f.has_response or f.is_broken) for f in self._flights)
        note = "the model had not answered a request" if is_waiting else self._trouble
        return type(error)(f"{error}\n{note}") if note else error

    def finish(self, *, is_whole: bool) -> None:
        self._settle(_GRACE_SECONDS if is_whole else 0)
        self._pay()
        try:
            self._source.finish(is_whole=is_whole and not self.error)
        except NoAnswer as error:
            self.error = self.error or AgentError(str(error))

    def cut_off(self) -> None:
        self._settle(0)

    def take_over(self, outside: "TappedTrial") -> None:
        """A run's figures are the sum of its trials', so this one bears what belongs to none."""
        with outside._changed:
            if not outside._flights:
                outside._pay()
                own, theirs = self.conversation, outside.conversation
                own.calls += theirs.calls
                own.bill = theirs.bill + own.bill if theirs.bill else own.bill
                theirs.calls, theirs.bill = 0, None
        if error := outside.error:
            self.error = self.error or type(error)(f"outside any trial, as on import: {error}")

    def _settle(self, seconds: float) -> None:
        """Wait for the requests that are still open, and end those that take too long."""
        with self._changed:
            self._changed.wait_for(lambda: all(f.is_given_up for f in self._flights), seconds)
            late = set(self._flights)
            for flight in late:
                flight.cord.cut()
                flight.caller.hang_up()
            self._changed.wait_for(lambda: late.isdisjoint(self._flights), _GRACE_SECONDS)

    def _pay(self) -> None:
        """It is put off where no limit needs it: the list of prices takes long to load."""
        with self._changed:
            while self._unpaid:
                self.conversation.charge(*self._unpaid.pop())

    def _send(self, route: Route, request: Request, flight: _Flight) -> Response:
        if route.upstream is None:
            advice = f"export {route.variable} with its real address, or set tap.{route.provider}"
            raise NoAnswer(f"the tap does not know where {route.variable} leads; {advice}")
        self.conversation.count_call()
        return self._upstreams.send(route, request, flight.cord)

    def _relay(self, route: Route, response: Response, reading: Reading, flight: _Flight) -> None:
        caller, decoder, flight.has_response = flight.caller, Decoder(response.headers), True
        is_limited = self.conversation.budget.max_cost is not None
        # The agent's next request must find this one recorded, so the end waits for the source.
        stated = header(response.headers, "content-length")
        to_come, last, left_at = int(stated) if stated.isdigit() else math.inf, b"", None
        try:
            caller.begin(response, waits=response.is_replayed and stated.isdigit())
            for chunk in response.chunks:
                to_come -= len(chunk)
                if to_come > 0:
                    caller.write(chunk)
                    _feed(reading, decoder, chunk)
                else:
                    last += chunk
                if caller.is_gone:
                    left_at = left_at or time.monotonic()
                    if time.monotonic() - left_at > _GRACE_SECONDS:
                        return
            if not is_limited:  # under a limit, it must find this one paid for as well
                caller.end(last)
            _feed(reading, decoder, last)
        finally:
            response.chunks.close()
            reading.holds_no_call = response.holds_no_call
            reading.finish(response.status, header(response.headers, "content-type"))
            if not response.is_scripted:
                self._unpaid.append(
                    (reading.model, reading.usage, response.is_replayed, route.address)
                )
            if is_limited:
                self._pay()
        if is_limited:
            caller.end(last)


def _feed(reading: Reading, decoder: Decoder, chunk: bytes) -> None:
    for piece in decoder.decode(chunk) if chunk else ():
        reading.feed(piece)


def _decoded(request: Request) -> bytes:
    body = bytearray()
    for piece in Decoder(request.headers).decode(request.body):
        body += piece
        if len(body) > MAX_REQUEST_BYTES:
            raise TooLarge
    return bytes(body)

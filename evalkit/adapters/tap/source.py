"""A request to a model, its response, and where a trial's responses come from."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

from evalkit.adapters.addresses import Provider as Provider

Headers = list[tuple[str, str]]


@dataclass(frozen=True)
class Request:
    """`path`, with its query, follows the provider's base URL."""

    provider: Provider
    method: str
    path: str
    headers: Headers
    body: bytes


@dataclass(frozen=True)
class Response:
    """`chunks` is the body as it arrives. It raises OSError if that breaks off; close it."""

    status: int
    headers: Headers
    chunks: Generator[bytes]
    is_replayed: bool = False
    is_scripted: bool = False
    holds_no_call: bool = False
    """Known of a scripted one, even if it is broken on purpose."""


Upstream = Callable[[Request], Response]
"""Sends a request to the real model. Only this counts as a call, and costs money."""


class NoAnswer(Exception):
    """The source will not answer this request. That makes the trial an error, with this message,
    even if the agent carries on.
    """


class Miss(NoAnswer):
    """The recording has no such request."""


class Source:
    """Answers the requests of one trial, from several threads at once. This one is live."""

    has_missed = False

    def begin_turn(self) -> None:
        """The agent is about to be given its next input."""

    def end_turn(self) -> str:
        """The agent has answered. What makes that turn an error, if anything does."""
        return ""

    def answer(self, request: Request, upstream: Upstream) -> Response:
        return upstream(request)

    def finish(self, *, is_whole: bool) -> None:
        """The trial is over; it is not whole after a crash or a stop. It may raise NoAnswer."""

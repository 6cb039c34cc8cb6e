"""The interface of whatever answers a trial's model requests: the model, a tape or a script."""

from collections.abc import Callable

from evalkit.core.errors import NoAnswer
from evalkit.providers.transport import HttpRequest, HttpResponse

Upstream = Callable[[HttpRequest], HttpResponse]
"""Sends a request to the real model. Only this counts as a call, and costs money."""


class Miss(NoAnswer):
    """A tape has no recording of a request."""


class Source:
    """Answers the requests of one trial, from several threads at once.

    This class asks the model.
    """

    has_missed = False

    def begin_turn(self) -> None:
        """Is told that the agent is about to get its next input."""

    def end_turn(self) -> str:
        """Is told that the agent has answered, and returns what makes the turn an error."""
        return ""

    def answer(self, request: HttpRequest, upstream: Upstream) -> HttpResponse:
        return upstream(request)

    def finish(self, *, is_whole: bool) -> None:
        """Ends the trial, which is not whole after a crash or a stop. It may raise NoAnswer."""

"""Repeats an attempt that met a passing failure, a bounded number of times."""

import random
import re
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TypeVar

from evalkit.core.errors import AgentError, AgentTimeout

RETRIES = 4
FIRST_WAIT_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 60.0
STOPPED = "the run was stopped"
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")

T = TypeVar("T")


class Transient(Exception):
    """An attempt failed, and it is safe and worthwhile to make it again.

    `retry_after` is the text of the header of that name, if the server sent one.
    """

    def __init__(
        self, cause: str, retry_after: str | None = None, *, timed_out: bool = False
    ) -> None:
        super().__init__(cause)
        self.asked_wait, self.timed_out = _seconds_asked(retry_after), timed_out

    @classmethod
    def after(cls, cause: str, headers: Mapping[str, str]) -> "Transient":
        """Makes the failure, with the wait that the response's headers ask for."""
        failure = cls(cause, headers.get("retry-after"))
        if _NUMBER.fullmatch(milliseconds := headers.get("retry-after-ms", "").strip()):
            failure.asked_wait = float(milliseconds) / 1000
        return failure


class Retrier:
    """Retries for one adapter, on all its threads. `close` ends every wait at once."""

    def __init__(self, retries: int = RETRIES, longest_wait: float = LONGEST_WAIT_SECONDS) -> None:
        self._retries, self._longest_wait = retries, longest_wait
        self._closed = threading.Event()

    def run(self, attempt: Callable[[], T]) -> T:
        """Returns what `attempt` returns, or raises AgentError once it has failed too often."""
        made = 0
        while True:
            made += 1
            self.wait(0)
            try:
                return attempt()
            except Transient as failure:
                self.wait(self._pause_after(failure, made))

    def wait(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise AgentError(STOPPED)

    def close(self) -> None:
        self._closed.set()

    def _pause_after(self, failure: Transient, made: int) -> float:
        if made > self._retries:
            message = f"{failure} (gave up after {made} attempts)" if made > 1 else str(failure)
            raise (AgentTimeout if failure.timed_out else AgentError)(message) from None
        if failure.asked_wait > self._longest_wait:
            raise AgentError(
                f"{failure} (it asks for a wait of {failure.asked_wait:.0f} s, "
                f"and evalkit waits {self._longest_wait:.0f} s at most)"
            ) from None
        # Jitter keeps trials that were turned away together from coming back together.
        back_off = FIRST_WAIT_SECONDS * 2.0 ** min(made - 1, 8) * random.uniform(0.75, 1)
        return min(max(back_off, failure.asked_wait), self._longest_wait)


def _seconds_asked(header: str | None) -> float:
    """Reads Retry-After, which holds seconds or a date. Anything else asks for no wait."""
    text = (header or "").strip()
    if _NUMBER.fullmatch(text):
        return float(text)
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return 0.0
    return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())

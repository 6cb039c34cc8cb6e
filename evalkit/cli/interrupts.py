"""Turns Ctrl-C and SIGTERM into an orderly stop."""

import atexit
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
_SAME_REQUEST_SECONDS = 1.0


class _Stop(KeyboardInterrupt):
    """A request to stop.

    A plain KeyboardInterrupt that has passed through `exec` would make Python end by SIGINT, even
    if it was caught.
    """


class Interrupts:
    """Handles Ctrl-C and SIGTERM: the first ends the work in good order, and a later one at once.

    Leaving at once is safe, since results are stored as they come and the sweeper clears up.
    """

    def __init__(self) -> None:
        self._is_working = False
        self._first: float | None = None
        for request_to_stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(request_to_stop, self._on_signal)
            # While Python shuts down, the signal would otherwise replace the exit code.
            atexit.register(signal.signal, request_to_stop, signal.SIG_IGN)
        sys.unraisablehook = _on_unraisable

    @contextmanager
    def raising(self) -> Iterator[None]:
        """Within the block, a request to stop is a KeyboardInterrupt."""
        self._is_working = True
        try:
            yield
        except Exception:
            if self._first is not None:  # an import or a lock may wrap it in an error of its own
                raise KeyboardInterrupt from None
            raise
        finally:
            self._is_working = False

    def _on_signal(self, *ignored: object) -> None:
        now = time.monotonic()
        if self._first is None and self._is_working:
            self._first = now
            raise _Stop
        # One key press may arrive twice: from the terminal, and passed on by a wrapper.
        if self._first is None or now - self._first > _SAME_REQUEST_SECONDS:
            os._exit(INTERRUPTED)


def _on_unraisable(event: "sys.UnraisableHookArgs") -> None:
    """Ends the process if an interrupt lands in a finaliser, where Python would ignore it."""
    if event.exc_type is _Stop:
        os._exit(INTERRUPTED)
    sys.__unraisablehook__(event)

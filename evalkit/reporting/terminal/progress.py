"""Progress on stderr: a bar on a terminal, and a few plain lines elsewhere."""

import os
import sys
import time
from typing import Any

_PLAIN_SECONDS = 10.0
_PLAIN_LINES = 10


class Progress:
    def __init__(self, label: str, total: int, *, plain: bool = False) -> None:
        self._label, self._total = label, total
        self._done = self._bad = self._lines = 0
        self._last_line = time.monotonic()
        self._is_live = not plain and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        if self._is_live:
            self._bar = _bar()
            self._task = self._bar.add_task(self._label, total=self._total, bad="")
            self._bar.start()
        elif self._total:
            print(f"{self._label}: {self._total:,} to run", file=sys.stderr, flush=True)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, *, bad: bool = False) -> None:
        self._done += 1
        self._bad += bad
        note = f"{self._bad:,} to look at" if self._bad else ""
        if self._bar:
            self._bar.update(self._task, completed=self._done, bad=note)
        elif self._done * _PLAIN_LINES // self._total > self._lines:
            now = time.monotonic()
            if now - self._last_line >= _PLAIN_SECONDS:
                self._last_line, self._lines = now, self._done * _PLAIN_LINES // self._total
                line = f"{self._label}: {self._done:,} of {self._total:,}"
                print(f"{line}, {note}" if note else line, file=sys.stderr, flush=True)


def _bar() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(compact=True),
        progress.TextColumn("{task.fields[bad]}", style="red"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )

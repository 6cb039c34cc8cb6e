"""Writes styled lines to a terminal. Users' text stays text: it is never read as markup."""

import os
import re
import sys
import time
from collections.abc import Callable
from typing import Any, TextIO

from evalkit.core import secrets

Styled = str | tuple[str, str]

_PLAIN_SECONDS = 10.0
_PLAIN_LINES = 10
"""Text, or (text, style)."""
COLOURS = {
    "pass": "green",
    "green": "green",
    "fail": "red",
    "red": "red",
    "error": "yellow",
    "inconclusive": "yellow",
    "skip": "dim",
}
_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
# Control characters, and the marks that reorder the text around them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_LABEL_WIDTH = 9


def visible(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], secrets.hide(text))


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (
        stream.isatty() and os.environ.get("TERM") != "dumb"
    )


class Screen:
    """Prints styled lines. Each text passes through `hide`, which takes holdout out of it."""

    def __init__(self, stream: TextIO, hide: Callable[[str], str] = str) -> None:
        self._stream, self._colour, self.hide = stream, wants_colour(stream), hide

    def line(self, *parts: Styled) -> None:
        text = "".join(map(self._render, parts)).rstrip(" ")
        if on_github():  # its runner would obey an agent's reply that looks like a command
            text = re.sub(r"(?<=#)(?=#\[)|(?<=:)(?=:)", "\u200b", text)
        self._stream.write(text + "\n")

    def field(self, label: str, text: str, style: str = "", indent: int = 2) -> None:
        """Prints a label, with text of any number of lines aligned beside it."""
        for row in text.splitlines() if "\n" in text else [text]:
            self.line(" " * indent, (f"{label:<{_LABEL_WIDTH}} ", "dim"), (row, style))
            label = ""

    def heading(self, label: str, colour: str, name: str, place: str) -> None:
        self.line((label, f"bold {colour}"), (f" {name}", "bold"), (f"  {place}", "dim"))

    def sandbox(self, why_off: str) -> None:
        if why_off:
            self.field("sandbox", why_off, "yellow", 0)

    def verdict(self, colour: str, text: str) -> None:
        self.line((colour.upper(), f"bold {COLOURS[colour]}"), "  ", text)

    def _render(self, part: Styled) -> str:
        text, style = (part, "") if isinstance(part, str) else part
        text = visible(self.hide(text)).replace("\n", "\\n")
        if not (self._colour and style):
            return text
        return f"\x1b[{';'.join(_CODES[name] for name in style.split())}m{text}\x1b[0m"


class Progress:
    """Shows progress on stderr: as a bar on a terminal, and as a few plain lines elsewhere."""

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

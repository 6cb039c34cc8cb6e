"""Writes styled lines to a terminal. Users' text stays text: it is never read as markup."""

import os
import re
from typing import TextIO

from evalkit.model import secrets

Part = str | tuple[str, str]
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
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._colour = stream, wants_colour(stream)

    def line(self, *parts: Part) -> None:
        text = "".join(map(self._render, parts)).rstrip(" ")
        if on_github():  # its runner would obey an agent's reply that looks like a command
            text = re.sub(r"(?<=#)(?=#\[)|(?<=:)(?=:)", "\u200b", text)
        self._stream.write(text + "\n")

    def field(self, label: str, text: str, style: str = "", indent: int = 2) -> None:
        """A label, with text of any number of lines aligned beside it."""
        for row in text.splitlines() if "\n" in text else [text]:
            self.line(" " * indent, (f"{label:<{_LABEL_WIDTH}} ", "dim"), (row, style))
            label = ""

    def heading(self, label: str, colour: str, name: str, place: str) -> None:
        self.line((label, f"bold {colour}"), (f" {name}", "bold"), (f"  {place}", "dim"))

    def verdict(self, colour: str, text: str) -> None:
        self.line((colour.upper(), f"bold {COLOURS[colour]}"), "  ", text)

    def _render(self, part: Part) -> str:
        text, style = (part, "") if isinstance(part, str) else part
        text = visible(text).replace("\n", "\\n")
        if not (self._colour and style):
            return text
        return f"\x1b[{';'.join(_CODES[name] for name in style.split())}m{text}\x1b[0m"

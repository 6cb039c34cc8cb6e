"""Finds a real failure in what a test runner printed, and not in the code that it quotes."""

import re
from collections.abc import Collection, Iterable

from evalkit.checks.pattern import by_line
from evalkit.syntax import patterns

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_GUTTER = re.compile(r"^[\s#>|❯]*(?:\d+\s*\|)?\s*")
_FRAME = re.compile(r'\s*File ".*", line \d+')
_HANDLING = re.compile(r"(?:except|raise|throw new) [\w.(]|\}? ?catch ?\(")
_NOT_LOADED = re.compile(
    r"(?m)^(?:E |#)?[ \t]*(?:(?:Syntax|Indentation|Tab|Import|ModuleNotFound)Error\b:"
    r"|Error(?: \[\w+\])?: Cannot find (?:module|package)|_+ ERROR collecting ).*"
)


def own_words(output: str, code: Collection[str]) -> str:
    """Without the lines that quote source. `code` holds the project's, from `lines_of`."""
    lines = _COLOUR.sub("", output).splitlines()
    bare = map(_bare, lines)
    return "\n".join(
        line
        for above, line, text in zip(["", *lines], lines, bare, strict=False)
        if text not in code
        and not _HANDLING.match(text)
        and not (_FRAME.match(above) and line.startswith("    "))
    )


def lines_of(contents: Iterable[bytes]) -> set[str]:
    """A single word may as well be data that is printed."""
    lines = (_bare(line) for each in contents for line in each.decode(errors="replace").split("\n"))
    return {line for line in lines if line and not line.isalnum()}


def shows(failure: str, words: str, green: str) -> bool:
    """A match that a green run prints too, as in the name of a test, does not count."""
    pattern = by_line(failure)
    usual = set()
    for line in green.splitlines():
        if span := patterns.search(pattern, line):
            start, end = span
            before = re.findall(r"[^\W\d]+\W?$", line[:start][-40:])
            after = re.findall(r"^\W?[^\W\d]+", line[end:])
            usual.add("".join([*before, line[start:end], *after]))
    news = [line for line in words.splitlines() if not any(each in line for each in usual)]
    return bool(patterns.search(pattern, "\n".join(news)))


def load_error(words: str, green: str) -> str:
    """The line that says that some code did not parse or import, if there is a new one."""
    return next((line.strip() for line in _NOT_LOADED.findall(words) if line not in green), "")


def _bare(line: str) -> str:
    return _GUTTER.sub("", line).rstrip()

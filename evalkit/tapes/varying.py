"""Finds what a run itself made: its folders, new UUIDs, and the present date and time.

A recorded request lists such values. It matches one that differs only by having today's in their
place, and today's are then put into the recorded answer.
"""

import functools
import os
import re
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from evalkit.suite.files import TOOL_FOLDERS, is_dependency_folder
from evalkit.tapes.modes import FOLDER

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-f]{12}4[0-9a-f]{19}"
_KINDS = {
    "uuid": _UUID,
    "time": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?",
    "clock": r"\d\d?:\d\d(?::\d\d)?(?: [AP]M)?",
    "epoch": r"[12]\d{9}(?:\d{3}|\.\d+)?",
    "date": r"(?:[MTWFS][a-z]{2,8},? )?(?:\d{4}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{4}"
    r"|[JFMASOND][a-z]{2,8} \d\d?,? \d{4}|\d\d? [JFMASOND][a-z]{2,8},? \d{4})",
    "temporary": r"tmp[a-z0-9_]{8}",
}
_DATES = ("%Y %m %d", "%m %d %Y", "%d %m %Y", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_SLACK_SECONDS = 90  # a clock without seconds is up to a minute behind
_LARGEST_FILE = 2**20
_LOADED = time.time()


class Varying:
    """Collects the values that one trial made. What `given` holds, such as its case, is not new."""

    def __init__(self, folders: Sequence[str] = (), given: str = "") -> None:
        self.given, self._root = given, folders[0] if folders else ""
        self._began = time.time()
        self._answered: set[str] = set()
        self._temporary = re.compile(re.escape(tempfile.gettempdir()) + r"/[\w.-]*\w")
        self._folders = {form for each in folders for form in (each, os.path.realpath(each))}
        self.made: dict[str, str] = {}
        """The kind of each value, in the order in which they were first sent."""

    def note_answer(self, body: bytes) -> None:
        """Remembers the ids in an answer, which the run therefore did not make."""
        self._answered.update(re.findall(_UUID, body.decode(errors="replace")))

    def note_request(self, text: str) -> None:
        for folder in self._temporary.findall(text):
            with suppress(OSError):
                is_ours = Path(folder).name.startswith("evalkit")
                if os.path.isdir(folder) and (is_ours or os.stat(folder).st_ctime >= self._began):
                    self._folders.add(folder)
        for found in _finder(frozenset(self._folders)).finditer(text):
            value, kind = found[0], str(found.lastgroup)
            if value not in self.made and self._is_made(kind, value):
                self.made[value] = kind

    def swaps(
        self, recorded: Mapping[str, str], texts: Iterable[tuple[str, str]]
    ) -> dict[str, str] | None:
        """Returns today's value for each recorded one, or None if the texts differ in more."""
        folders = {value for value, kind in recorded.items() if kind == "folder"}
        finders = _finder(frozenset(folders)), _finder(frozenset(self._folders))
        swaps: dict[str, str] = {}
        for pair in (pair for pair in texts if pair[0] != pair[1]):
            if finders[0].sub("\0", pair[0]) != finders[1].sub("\0", pair[1]):
                return None
            values = ([m[0] for m in f.finditer(t)] for f, t in zip(finders, pair, strict=True))
            for old, new in zip(*values, strict=False):
                if old == new:
                    continue
                if old not in recorded or recorded[old] != self.made.get(new):
                    return None
                is_taken = swaps[old] != new if old in swaps else new in swaps.values()
                if recorded[old] == "uuid" and is_taken:  # it matters which id is used where
                    return None
                swaps[old] = new
        return swaps

    def _is_made(self, kind: str, value: str) -> bool:
        if kind in ("folder", "temporary"):
            return kind == "folder" or not value.isalpha() or value not in self.given
        if kind == "uuid":
            is_given = value in self.given or value in self._answered
            return not is_given and value not in _uuids_in(self._root)
        if kind == "epoch":
            return self._is_now(float(value[:10]))
        for now in (datetime.now().astimezone(), datetime.now(UTC)):
            if kind == "date":
                days = (_words(now.strftime(form)) for form in _DATES)
                if _words(value)[-3:] in days:
                    return True
            elif any(self._is_now(moment.timestamp()) for moment in _moments(value, now)):
                return value not in self.given
        return False

    def _is_now(self, moment: float) -> bool:
        return min(self._began, _LOADED) - _SLACK_SECONDS <= moment <= time.time() + 2


def swapped(text: str, swaps: Mapping[str, str]) -> str:
    return any_of(swaps).sub(lambda found: swaps[found[0]], text) if swaps else text


def any_of(values: Iterable[str]) -> re.Pattern[str]:
    spelt = "|".join(map(re.escape, sorted(values, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<!\d)(?:{spelt})(?![^\W_])")


@functools.lru_cache(64)
def _finder(folders: frozenset[str]) -> re.Pattern[str]:
    kinds = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items())
    start = r"(?:(?<![^\W_])|(?<=\\[nt]))"
    return re.compile(rf"(?P<folder>{any_of(folders).pattern})|{start}(?:{kinds})(?![^\W_])")


def _words(date: str) -> list[str]:
    return [word.lstrip("0") for word in re.findall(r"\w+", date)]


def _moments(text: str, now: datetime) -> Iterable[datetime]:
    """Yields what a time may mean, on the day and in the zone of `now` unless it names its own."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        yield moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)
    for form in _CLOCKS:
        with suppress(ValueError):
            yield datetime.combine(now, datetime.strptime(text, form).time(), now.tzinfo)


@functools.cache
def _uuids_in(root: str) -> frozenset[str]:
    """Returns the UUIDs that the environment and the project's files held before the run."""
    found = set(re.findall(_UUID, " ".join(os.environ.values())))
    for parent, folders, files in os.walk(root):
        folders[:] = [
            name
            for name in folders
            if name not in (*TOOL_FOLDERS, FOLDER, "reports")
            and not is_dependency_folder(Path(parent, name))
        ]
        for path in (Path(parent, name) for name in files):
            with suppress(OSError):
                stat = path.stat()
                if path.is_file() and stat.st_size < _LARGEST_FILE and stat.st_mtime < _LOADED:
                    found.update(re.findall(_UUID, path.read_text(errors="replace")))
    return frozenset(found)

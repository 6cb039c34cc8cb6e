"""The folder of tapes: a file for each case, with a recording for each trial."""

import fcntl
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from evalkit.adapters.tap.source import NoAnswer
from evalkit.adapters.tap.tape_calls import Call
from evalkit.model.digest import digest
from evalkit.model.errors import Refused
from evalkit.model.limits import MAX_FILE_BYTES
from evalkit.model.taping import FOLDER, SUFFIX
from evalkit.model.version import FORMAT, check_version
from evalkit.system.writing import write_whole, writing

OUTSIDE_TRIALS = ""
"""In place of a case's id, for the requests that an agent makes as it starts."""

_LONGEST_NAME = 80
_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d")  # git cannot check these out on Windows
_TOO_LARGE = f"over the limit of {MAX_FILE_BYTES // 2**20} MB"


class Recording(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the agent, or else its judge, asked in one trial. `trial` counts from 1."""

    adapter: str
    trial: int
    judge: bool = False
    calls: list[Call]

    @property
    def place(self) -> tuple[str, int, bool]:
        return self.adapter, self.trial, self.judge


class _Tape(Struct, frozen=True):
    format: int
    case: str
    recordings: list[Recording]


def file_name(case: str) -> str:
    """No two ids share a name, even on a disk that ignores capitals."""
    if case == OUTSIDE_TRIALS:
        return f"+start{SUFFIX}"
    plain = re.sub(r"[^a-z0-9_-]+", "-", case.lower()).strip("-")[:_LONGEST_NAME]
    if plain == case and not _DEVICE.fullmatch(plain):
        return plain + SUFFIX
    return f"{plain or 'case'}+{digest(['tape', case])}{SUFFIX}"


def read_tape(path: Path) -> list[Recording]:
    name = f"{FOLDER}/{path.name}"
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Refused.at(name, 1, f"this tape is {_TOO_LARGE}; remove it")
        data = json.loads(path.read_bytes())
        if isinstance(data, dict) and type(data.get("format")) is int:
            check_version(data["format"], name)
        return msgspec.convert(data, _Tape).recordings
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise Refused.at(name, 1, f"this tape cannot be read: {error.strerror}") from None
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        message = f"this tape is damaged ({error}); restore it, or remove it and record it again"
        raise Refused.at(name, getattr(error, "lineno", 1), message) from None


def change_tape(
    folder: Path, case: str, change: Callable[[list[Recording]], list[Recording]]
) -> None:
    """Other trials of the case may be at it too, in other processes. No change writes no byte."""
    path = folder / file_name(case)
    with writing(path), _locked(folder):
        before = read_tape(path)
        after = sorted(change(before), key=lambda recording: recording.place)
        if after == sorted(before, key=lambda recording: recording.place):
            return
        if not after:
            path.unlink()
            return
        data: Any = msgspec.to_builtins(_Tape(FORMAT, case, after))
        # Half a character, which JSON can hold and UTF-8 cannot, becomes its JSON escape.
        content = json.dumps(data, ensure_ascii=False, indent=2).encode(errors="backslashreplace")
        if len(content) >= MAX_FILE_BYTES:
            raise NoAnswer(f"{FOLDER}/{path.name} would be {_TOO_LARGE}; lower the case's k")
        write_whole(path, content + b"\n")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The folder itself is the lock, so that no lock file gets committed."""
    folder.mkdir(exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(handle, fcntl.LOCK_UN)  # a fork may hold a copy of the handle
        os.close(handle)

"""Reads and writes evalkit's own files: versioned, and never half written."""

from io import FileIO
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from evalkit.model import secrets
from evalkit.model.errors import Refused
from evalkit.model.version import FORMAT as FORMAT
from evalkit.model.version import check_version
from evalkit.suite.config import Project
from evalkit.system.writing import NotStored, draft_of, write_whole, writing

T = TypeVar("T")

_IGNORE_RULES = f"""\
# format: {FORMAT}
*
!.gitignore
!waivers.json
!baseline.json
!ratchets.json
!holdout-log.jsonl
"""


class _Versioned(Struct):
    format: int


def prepare_reports(folder: Path) -> None:
    """A new reports folder keeps all but the files meant for committing out of git."""
    # A kill or a full disk may have left the folder without its rules.
    if next(folder.glob("[!.]*"), None) is None and not (folder / ".gitignore").exists():
        write_whole(folder / ".gitignore", _IGNORE_RULES.encode())


def require_room(project: Project, name: str) -> None:
    """Fail now, before the agent is called, if this report could not be stored at the end."""
    prepare_reports(project.reports)
    path = project.reports / name
    with writing(path), draft_of(path) as draft:
        draft.write_bytes(b"\n")


def append_whole(stream: FileIO, content: bytes) -> None:
    """If only a part fits on the disk, that part is taken off again."""
    written = 0
    try:
        while written < len(content):
            written += stream.write(content[written:])
    except OSError as error:
        if written:
            stream.truncate(stream.tell() - written)
        raise NotStored(error.errno, error.strerror, stream.name) from None


def keep_in_git(folder: Path, name: str) -> None:
    """An older release wrote ignore rules that do not know this file."""
    path = folder / ".gitignore"
    rules = path.read_bytes() if path.is_file() else b""
    if b"*" in rules.split() and f"!{name}".encode() not in rules.split():
        write_whole(path, rules.rstrip(b"\n") + f"\n!{name}\n".encode())


def write_json(path: Path, value: Any) -> None:
    data = {"format": FORMAT, **secrets.hide_in(msgspec.to_builtins(value))}
    write_whole(path, msgspec.json.format(msgspec.json.encode(data), indent=2) + b"\n")


def store_report(project: Project, name: str, value: Any) -> None:
    prepare_reports(project.reports)
    write_json(project.reports / name, value)


def load_report(project: Project, name: str, shape: type[T]) -> T | None:
    path = project.reports / name
    return read_json(path, shape, project.name_of(path)) if path.exists() else None


def read_json(path: Path, shape: type[T], name: str) -> T:
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    check_format(content, name)
    try:
        return msgspec.json.decode(content, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damaged(name, 1, error) from None


def check_format(content: bytes, name: str, line: int = 1) -> None:
    try:
        version = msgspec.json.decode(content, type=_Versioned).format
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damaged(name, line, error) from None
    check_version(version, name, line)


def damaged(name: str, line: int, cause: Exception) -> Refused:
    return Refused.at(name, line, f"this file is damaged ({cause}); restore it, or remove it")

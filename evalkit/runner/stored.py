"""Reads and writes evalkit's own files: versioned, and never half written."""

import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from evalkit.model import secrets
from evalkit.model.errors import Refused
from evalkit.suite.config import Project

FORMAT = 1
T = TypeVar("T")

_IGNORE_RULES = f"""\
# format: {FORMAT}
*
!.gitignore
!baseline.json
!ratchets.json
!holdout-log.jsonl
"""


class _Versioned(Struct):
    format: int


def prepare_reports(folder: Path) -> None:
    """A new reports folder keeps all but the files meant for committing out of git."""
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / ".gitignore", _IGNORE_RULES.encode())


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, even after a kill or with a full disk."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_bytes(content)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    data = {"format": FORMAT, **secrets.hide_in(msgspec.to_builtins(value))}
    write_whole(path, msgspec.json.format(msgspec.json.encode(data), indent=2) + b"\n")


def store_report(project: Project, name: str, value: Any) -> None:
    prepare_reports(project.reports)
    write_json(project.reports / name, value)


def read_json(path: Path, shape: type[T], name: str) -> T:
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    check_format(content, name)
    try:
        return msgspec.json.decode(content, type=shape)
    except msgspec.DecodeError as error:
        raise damaged(name, 1, error) from None


def check_format(content: bytes, name: str, line: int = 1) -> None:
    try:
        version = msgspec.json.decode(content, type=_Versioned).format
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damaged(name, line, error) from None
    if version != FORMAT:
        message = f"this file has format {version}, and this evalkit reads format {FORMAT}"
        raise Refused.at(name, line, f"{message}; upgrade evalkit")


def damaged(name: str, line: int, cause: Exception) -> Refused:
    return Refused.at(name, line, f"this file is damaged ({cause}); restore it, or remove it")

"""Reads and writes evalkit's own files, which carry a format version and are never half written."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from io import FileIO
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from evalkit.core import secrets
from evalkit.core.errors import Refused
from evalkit.core.formats import FORMAT, check_version
from evalkit.system import cleanup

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


class NotStored(OSError):
    """A result could not be written, so no more work should be paid for."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns an OSError in the block into NotStored, naming this path and not a draft."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise NotStored(error.errno, error.strerror, str(path)) from None


def draft_of(path: Path) -> AbstractContextManager[Path]:
    """Gives a hidden name beside the path, to fill and then rename."""
    return cleanup.temporary(path.absolute().with_name(f".{os.urandom(6).hex()}.part"))


def write_whole(path: Path, content: bytes) -> None:
    """Writes a file so that a reader sees the old content or the new, even after a kill."""
    with writing(path):
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(content)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(target) as draft:
            with draft.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())  # or a power cut may leave the name with no content
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Locks the folder itself, so that there is no lock file to get committed."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(handle, fcntl.LOCK_UN)  # a fork may hold a copy of the handle
        os.close(handle)


def require_writable(path: Path) -> None:
    """Fails now, before the agent is called, if this report could not be stored at the end."""
    prepare_reports(path.parent)
    with writing(path), draft_of(path) as draft:
        draft.write_bytes(b"\n")


class _Versioned(Struct):
    format: int


def prepare_reports(folder: Path) -> None:
    """Gives a new reports folder a .gitignore that hides all but the files to be committed."""
    # A kill or a full disk may have left the folder without its rules.
    if next(folder.glob("[!.]*"), None) is None and not (folder / ".gitignore").exists():
        write_whole(folder / ".gitignore", _IGNORE_RULES.encode())


def append_whole(stream: FileIO, content: bytes) -> None:
    """Appends to a file. If only a part fits on the disk, that part is removed again."""
    written = 0
    try:
        while written < len(content):
            written += stream.write(content[written:])
    except OSError as error:
        if written:
            stream.truncate(stream.tell() - written)
        raise NotStored(error.errno, error.strerror, stream.name) from None


def write_json(path: Path, value: Any) -> None:
    data = {"format": FORMAT, **secrets.hide_in(msgspec.to_builtins(value))}
    write_whole(path, msgspec.json.format(msgspec.json.encode(data), indent=2) + b"\n")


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

"""A versioned file of JSON lines, to which results are appended as they come."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import count
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from evalkit.core.errors import Refused
from evalkit.core.formats import FORMAT
from evalkit.suite.config import Project
from evalkit.system.files import append_whole, check_format, damaged, writing

T = TypeVar("T")

FIRST_LINE = b'{"format":%d}\n' % FORMAT


class Journal(Generic[T]):
    def __init__(
        self, project: Project, path: Path, shape: type[T], screen: Callable[[T], T] | None = None
    ) -> None:
        """Opens nothing yet. Each record that is read will pass through `screen`."""
        self.path, self._project = path, project
        decode = msgspec.json.Decoder(shape).decode
        self._decode: Callable[[bytes], T] = (
            (lambda line: screen(decode(line))) if screen else decode
        )
        self._held: FileIO | None = None

    @property
    def _name(self) -> str:
        return self._project.name_of(self.path)

    @property
    def is_in_use(self) -> bool:
        with suppress(FileNotFoundError):
            if (stream := _locked(self.path, "r")) is None:
                return True
            stream.close()
        return False

    def start(self) -> None:
        """Locks the file or, if another process has it, a numbered one beside it."""
        first = self.path
        for number in count(2):
            with writing(self.path):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._held = _locked(self.path, "a+")
            if self._held:
                if not _end_of_last_line(self._held.fileno()):
                    self._held.truncate(0)
                    append_whole(self._held, FIRST_LINE)
                return
            self.path = first.with_stem(f"{first.stem}-{number}")

    def discard(self) -> None:
        """Remove the file, unless another process has taken it up."""
        with suppress(FileNotFoundError):
            if stream := _locked(self.path, "r+"):
                with stream:
                    self.path.unlink()

    def records(self, *, may_be_torn: bool = True) -> Iterator[tuple[int, T]]:
        """Yields each record, with the position from which `at` reads it again."""
        with self.path.open("rb") as stream:
            check_format(stream.readline(), self._name)
            position = stream.tell()
            for number, line in enumerate(stream, 2):
                if may_be_torn and not line.endswith(b"\n"):
                    return  # cut off by a kill, or being written now
                try:
                    yield position, self._decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError) as error:
                    raise damaged(self._name, number, error) from None
                position += len(line)

    def at(self, position: int) -> T:
        with self.path.open("rb") as stream:
            stream.seek(position)
            return self._decode(stream.readline())

    @contextmanager
    def appending(self) -> Iterator[Callable[[T], int]]:
        """Gives a function that stores a record and returns its position."""
        encode = msgspec.json.Encoder().encode
        with writing(self.path):
            stream, self._held = self._held or _locked(self.path, "r+"), None
        if stream is None:
            message = "this work is still running in another process; wait for it"
            raise Refused.at(self._name, None, message)
        with stream:
            end = stream.seek(_end_of_last_line(stream.fileno()))
            stream.truncate()

            def append(record: T) -> int:
                nonlocal end
                position, line = end, encode(record) + b"\n"
                append_whole(stream, line)
                end += len(line)
                return position

            yield append


def _locked(path: Path, mode: str) -> FileIO | None:
    """Opens and locks a file. It returns None if another process has it, or has removed it."""
    # Unbuffered, so that a kill loses nothing; an fsync for each trial would triple the time.
    stream = FileIO(str(path), mode)
    with suppress(BlockingIOError):
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(stream.fileno()).st_nlink:
            return stream
    stream.close()
    return None


def _end_of_last_line(fd: int) -> int:
    end = os.fstat(fd).st_size
    while end:
        start = max(0, end - 65536)
        if (found := os.pread(fd, end - start, start).rfind(b"\n")) >= 0:
            return start + found + 1
        end = start
    return 0

"""A versioned file of JSON lines, to which results are appended as they come."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from evalkit.model.errors import Refused
from evalkit.runner.stored import FORMAT, check_format, damaged, write_whole
from evalkit.suite.config import Project

T = TypeVar("T")

FIRST_LINE = b'{"format":%d}\n' % FORMAT


class Journal(Generic[T]):
    def __init__(self, project: Project, path: Path, shape: type[T]) -> None:
        self.path, self._name = path, project.name_of(path)
        self._decode = msgspec.json.Decoder(shape).decode

    def start(self) -> None:
        if not self.path.exists():
            write_whole(self.path, FIRST_LINE)

    def records(self, *, may_be_torn: bool = True) -> Iterator[tuple[int, T]]:
        """Each record, with the position from which `at` reads it again."""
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
        # Unbuffered, so that a kill loses nothing; an fsync for each trial would triple the time.
        with self.path.open("r+b", buffering=0) as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                message = "this work is still running in another process; wait for it"
                raise Refused.at(self._name, None, message) from None
            end = stream.seek(_end_of_last_line(stream.fileno()))
            stream.truncate()

            def append(record: T) -> int:
                nonlocal end
                position, line = end, memoryview(encode(record) + b"\n")
                end += len(line)
                try:
                    while line:
                        line = line[stream.write(line) :]
                except OSError:
                    stream.truncate(position)
                    raise
                return position

            yield append


def _end_of_last_line(fd: int) -> int:
    end = os.fstat(fd).st_size
    while end:
        start = max(0, end - 65536)
        if (found := os.pread(fd, end - start, start).rfind(b"\n")) >= 0:
            return start + found + 1
        end = start
    return 0

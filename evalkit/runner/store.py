"""The run store: one folder for each run, to which trials are appended as they finish."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evalkit.model import secrets
from evalkit.model.errors import Refused
from evalkit.model.run import Planned, RunHeader
from evalkit.model.trial import Trial
from evalkit.runner.stored import (
    FORMAT,
    check_format,
    damaged,
    prepare_reports,
    read_json,
    write_whole,
)
from evalkit.suite.config import Project

T = TypeVar("T")

_HEADER, _CASES, _TRIALS = "run.json", "cases.jsonl", "trials.jsonl"
_FIRST_LINE = b'{"format":%d}\n' % FORMAT
_TEXT_KEYS = ("input", "spec", "rivals", "given", "expected", "tools", "origin")
_encoder = msgspec.json.Encoder()


class StoredRun:
    """If a trial was stored twice, as after --resume, the later one counts."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name

    @classmethod
    def create(cls, project: Project, header: RunHeader, plan: Sequence[Planned]) -> "StoredRun":
        prepare_reports(project.reports)
        moment = "".join(filter(str.isdigit, header.started))
        run_id = f"{moment[:8]}-{moment[8:14]}-{moment[14:20]}-{os.urandom(2).hex()}"
        folder = project.reports / "runs" / run_id
        draft = folder.with_name(f".{run_id}")
        draft.mkdir(parents=True)
        try:
            described = {"format": FORMAT, **msgspec.structs.asdict(header)}
            write_whole(draft / _HEADER, msgspec.json.format(_encode(described)) + b"\n")
            with (draft / _CASES).open("wb") as stream:
                stream.write(_FIRST_LINE)
                stream.writelines(_encode(planned) + b"\n" for planned in plan)
            (draft / _TRIALS).write_bytes(_FIRST_LINE)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        run = cls(folder, project.name_of(folder))
        run.header, run.plan = header, list(plan)
        return run

    @cached_property
    def header(self) -> RunHeader:
        return read_json(self.folder / _HEADER, RunHeader, f"{self.name}/{_HEADER}")

    @cached_property
    def plan(self) -> list[Planned]:
        return [planned for _, planned in self._records(_CASES, Planned)]

    def trials(self) -> Iterator[tuple[int, Trial]]:
        """Each stored trial, with the position from which `trial_at` reads it again."""
        return self._records(_TRIALS, Trial)

    def trial_at(self, position: int) -> Trial:
        with (self.folder / _TRIALS).open("rb") as stream:
            stream.seek(position)
            return msgspec.json.decode(stream.readline(), type=Trial)

    @contextmanager
    def appending(self) -> Iterator[Callable[[Trial], int]]:
        """Gives a function that stores a trial and returns its position."""
        # Unbuffered, so that a kill loses nothing; an fsync for each trial would triple the time.
        with (self.folder / _TRIALS).open("r+b", buffering=0) as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Refused(f"{self.name} is still running in another process") from None
            end = stream.seek(_end_of_last_line(stream.fileno()))
            stream.truncate()

            def append(trial: Trial) -> int:
                nonlocal end
                position, line = end, memoryview(_encoder.encode(trial) + b"\n")
                end += len(line)
                try:
                    while line:
                        line = line[stream.write(line) :]
                except OSError:
                    stream.truncate(position)
                    raise
                return position

            yield append

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _records(self, file: str, shape: type[T]) -> Iterator[tuple[int, T]]:
        name, decoder = f"{self.name}/{file}", msgspec.json.Decoder(shape)
        with (self.folder / file).open("rb") as stream:
            check_format(stream.readline(), name)
            position = stream.tell()
            for number, line in enumerate(stream, 2):
                if file == _TRIALS and not line.endswith(b"\n"):
                    return  # cut off by a kill, or being written now
                try:
                    yield position, decoder.decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError) as error:
                    raise damaged(name, number, error) from None
                position += len(line)


def stored_runs(project: Project) -> Iterator[StoredRun]:
    """Newest first."""
    for header in sorted((project.reports / "runs").glob(f"[!.]*/{_HEADER}"), reverse=True):
        yield StoredRun(header.parent, project.name_of(header.parent))


def latest_run(project: Project, split: str = "dev") -> StoredRun:
    for run in stored_runs(project):
        if run.header.split in (split, "all"):
            return run
    raise Refused(f"there is no stored run of {split} cases yet; start with `evalkit run`")


def _encode(value: Any) -> bytes:
    if secrets.any_registered():
        value = _hide_texts(msgspec.json.decode(_encoder.encode(value)))
    return _encoder.encode(value)


def _hide_texts(data: Any) -> Any:
    """A case may quote a secret, say to forbid it. Its id, file and split must stay as they are."""
    if isinstance(data, list):
        return [_hide_texts(item) for item in data]
    if not isinstance(data, dict):
        return data
    hidden = {
        key: secrets.hide_in(item) if key in _TEXT_KEYS else _hide_texts(item)
        for key, item in data.items()
    }
    if "kind" in data and "spec" in data:
        hidden["id"] = secrets.hide(data["id"])
    return hidden


def _end_of_last_line(fd: int) -> int:
    end = os.fstat(fd).st_size
    while end:
        start = max(0, end - 65536)
        if (found := os.pread(fd, end - start, start).rfind(b"\n")) >= 0:
            return start + found + 1
        end = start
    return 0

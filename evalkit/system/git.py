"""The one caller of git."""

import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

SECONDS = 60
_CHUNK = 1024 * 1024
# A hook's environment names its own repository, which would override the folder asked about.
_OF_THE_CALLER = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class NoAnswer(Exception):
    """Git did not start, or did not end in time."""


class SaidNo(Exception):
    """Git ended with an error. The text is git's own."""


def run(folder: Path, *words: str) -> bytes:
    with _start(folder, words, subprocess.DEVNULL, subprocess.PIPE) as process:
        try:
            printed, said = process.communicate(timeout=SECONDS)
        except subprocess.TimeoutExpired:
            raise NoAnswer(f"git did not answer within {SECONDS} s") from None
        finally:
            process.kill()
    if process.returncode:
        raise SaidNo(said.decode(errors="replace").strip())
    return printed


def ask(folder: Path, *words: str) -> str | None:
    """What git prints, or None if it is missing or says no."""
    try:
        return os.fsdecode(run(folder, *words)).removesuffix("\n")
    except (NoAnswer, SaidNo):
        return None


class ObjectReader:
    """Reads any number of a repository's objects through one process."""

    def __init__(self, folder: Path) -> None:
        words = ("cat-file", "--batch", "--follow-symlinks")
        self._process = _start(folder, words, subprocess.PIPE, subprocess.DEVNULL)

    def read(self, name: str, most: int) -> tuple[str, bytes] | None:
        """The object's type, or "missing", and at most so many bytes. None if git has exited."""
        process = self._process
        assert process.stdin and process.stdout
        limit = threading.Timer(SECONDS, process.kill)
        limit.start()
        try:
            with suppress(OSError):
                process.stdin.write(os.fsencode(name) + b"\n")
                process.stdin.flush()
            header = process.stdout.readline().decode(errors="replace").split()
            if not header or not header[-1].isdecimal():
                return (header[-1], b"") if header else None
            content = process.stdout.read(min(int(header[-1]), most))
            left = int(header[-1]) - len(content) + 1
            while left and (skipped := process.stdout.read(min(left, _CHUNK))):
                left -= len(skipped)
            return header[-2], content
        finally:
            limit.cancel()

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()


def _start(
    folder: Path, words: tuple[str, ...], stdin: int, stderr: int
) -> "subprocess.Popen[bytes]":
    env = {name: value for name, value in os.environ.items() if name not in _OF_THE_CALLER}
    env |= {"GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
    try:
        return subprocess.Popen(
            ["git", *words], cwd=folder, env=env, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr
        )
    except OSError as error:
        raise NoAnswer(f"needs git, which did not start: {error.strerror}") from None

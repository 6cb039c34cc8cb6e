"""Runs git. No other module does."""

import os
import re
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

SUBMODULE = "160000"  # The mode of its entry in a tree.
SECONDS = 60
_CHUNK = 1024 * 1024
# A hook's environment names its own repository, which would override the folder asked about.
_OF_THE_CALLER = re.compile(
    "GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|(INDEX|GRAFT|SHALLOW)_FILE|(INTERNAL_SUPER_)?PREFIX"
    "|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|NAMESPACE|CONFIG"
    "|NO_REPLACE_OBJECTS|REPLACE_REF_BASE|DIFF_OPTS|[A-Z]+_PATHSPECS)"
)


class GitUnavailable(Exception):
    """Git did not start, or did not end in time."""


class GitFailed(Exception):
    """Git ended with an error. The text is git's own."""


class UnsafeRepository(GitFailed):
    """Git refuses a repository that another user owns."""


def clean(env: Mapping[str, str]) -> dict[str, str]:
    """Returns an environment in which git finds its repository from its working folder."""
    return {name: value for name, value in env.items() if not _OF_THE_CALLER.fullmatch(name)}


def run(folder: Path, *words: str) -> bytes:
    with _start(folder, words, subprocess.DEVNULL, subprocess.PIPE) as process:
        try:
            printed, said = process.communicate(timeout=SECONDS)
        except subprocess.TimeoutExpired:
            raise GitUnavailable(f"git did not answer within {SECONDS} s") from None
        finally:
            process.kill()
    if process.returncode:
        # Git has no exit code for this. In every language, its advice names the setting.
        if advice := re.search(rb"git config .*safe\.directory.*", said):
            cause = "git refuses this repository as unsafe, since another user owns it"
            raise UnsafeRepository(
                f"{cause}; if you trust it, run: {advice[0].decode(errors='replace')}"
            )
        raise GitFailed(said.decode(errors="replace").strip())
    return printed


def ask(folder: Path, *words: str) -> str | None:
    """Returns what git prints, or None if git is missing or fails."""
    try:
        return os.fsdecode(run(folder, *words)).removesuffix("\n")
    except UnsafeRepository as refusal:
        _warn(f"{refusal}\nUntil then, evalkit sees neither its commits nor what it ignores.")
        return None
    except (GitUnavailable, GitFailed):
        return None


def entries(folder: Path, *words: str) -> list[str]:
    """Returns what a command with `-z` lists, or nothing if git is missing or fails."""
    return [entry for entry in (ask(folder, *words) or "").split("\0") if entry]


def head_commit(folder: Path) -> str | None:
    return ask(folder, "rev-parse", "--verify", "--quiet", "HEAD")


def folders_of(checkout: Path) -> tuple[Path, Path] | None:
    """Returns git's folder for this checkout, and the one that all its worktrees share."""
    own, shared = (ask(checkout, "rev-parse", flag) for flag in ("--git-dir", "--git-common-dir"))
    return ((checkout / own).resolve(), (checkout / shared).resolve()) if own and shared else None


@cache
def _warn(message: str) -> None:
    """Logs a warning once. It goes to stderr unless the calling program has set logging up."""
    import logging

    logging.getLogger("evalkit").warning(message)


class ObjectReader:
    """Reads any number of a repository's objects through one process."""

    def __init__(self, folder: Path) -> None:
        words = ("cat-file", "--batch", "--follow-symlinks")
        self._process = _start(folder, words, subprocess.PIPE, subprocess.DEVNULL)

    def read(self, name: str, most: int) -> tuple[str, bytes] | None:
        """Returns an object's type, or "missing", and its first bytes.

        None means git has exited.
        """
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
    env = clean(os.environ) | {"GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
    try:
        return subprocess.Popen(
            ["git", *words], cwd=folder, env=env, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr
        )
    except OSError as error:
        raise GitUnavailable(f"needs git, which did not start: {error.strerror}") from None

"""Tells the sweeper process (sweeper.py) which process groups and folders to clear."""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalkit.system import git
from evalkit.system.sweeper import remove

MARK_VARIABLE = "EVALKIT_PROCESS_MARK"
COPY_VARIABLE = "EVALKIT_SCRATCH"
"""Set for a child in a scratch copy, whose git must not reach the repository of a hook."""
_SWEEP_SECONDS = 30

_lock = threading.Lock()
_sweeper: "subprocess.Popen[bytes] | None" = None
_mark = os.urandom(12).hex()


def environment(extra: dict[str, str] | None = None) -> dict[str, str]:
    """Returns the environment for a child, marked so that the sweeper can find its descendants."""
    start()
    inherited = git.clean(os.environ) if COPY_VARIABLE in (extra or {}) else os.environ
    return {**inherited, **(extra or {}), MARK_VARIABLE: _mark}


def watch_group(pid: int) -> None:
    _tell(f"+g {pid}")


def forget_group(pid: int) -> None:
    _tell(f"-g {pid}")


def new_folder() -> Path:
    """Makes a private temporary folder, which the sweeper removes if evalkit is killed."""
    import tempfile

    folder = Path(tempfile.gettempdir(), f"evalkit-{os.urandom(8).hex()}").resolve()
    watch_folder(folder)
    folder.mkdir(mode=0o700)
    return folder


def watch_folder(folder: Path) -> None:
    _tell(f"+d {folder}")


def forget_folder(folder: Path) -> None:
    _tell(f"-d {folder}")


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """Removes whatever is made at this path when the block ends, or after a kill."""
    watch_folder(path)
    try:
        yield path
    finally:
        remove(os.fsencode(path))
        forget_folder(path)


def start() -> "subprocess.Popen[bytes]":
    global _sweeper
    with _lock:
        if _sweeper is None:
            script = str(Path(__file__).with_name("sweeper.py"))
            _sweeper = subprocess.Popen(
                [sys.executable, "-I", "-S", script, f"{MARK_VARIABLE}={_mark}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Unmarked, so that an outer evalkit's sweeper lets this one finish its work.
                env={name: value for name, value in os.environ.items() if name != MARK_VARIABLE},
                bufsize=0,
                start_new_session=True,
            )
            atexit.register(_dismiss, _sweeper)
        return _sweeper


def _tell(order: str) -> None:
    pipe = start().stdin
    assert pipe is not None
    with suppress(OSError, ValueError):  # at exit, a thread may outlast the sweeper
        pipe.write(os.fsencode(order) + b"\0")


def _dismiss(sweeper: "subprocess.Popen[bytes]") -> None:
    assert sweeper.stdin is not None
    sweeper.stdin.close()
    # Popen.wait with a time limit polls, which would add to every run.
    limit = threading.Timer(_SWEEP_SECONDS, sweeper.kill)
    with suppress(RuntimeError):  # newer Pythons start no thread at exit
        limit.start()
    sweeper.wait()
    limit.cancel()

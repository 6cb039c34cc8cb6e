"""Writes a file whole or not at all. After a kill, the sweeper removes the draft."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from evalkit.system import cleanup


class NotStored(OSError):
    """A result could not be written, so no more work should be paid for."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """The system's own error would name a draft, or no file at all."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise NotStored(error.errno, error.strerror, str(path)) from None


def draft_of(path: Path) -> AbstractContextManager[Path]:
    """A hidden name beside the path, to fill and then rename."""
    return cleanup.temporary(path.absolute().with_name(f".{os.urandom(6).hex()}.part"))


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, even after a kill or with a full disk."""
    with writing(path):
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(content)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(target) as draft:
            draft.write_bytes(content)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)

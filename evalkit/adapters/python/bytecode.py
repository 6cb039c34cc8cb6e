"""Keeps a worker from running an agent's code as it was a moment ago.

Python trusts bytecode whose source has the same size and the same whole second. So after a quick
edit, such as `<` to `>` by a script or a coding agent, the old code would run and pass.
"""

import os
from importlib.machinery import SourceFileLoader
from typing import Any

_read = SourceFileLoader.get_data


def distrust_older_bytecode() -> None:
    SourceFileLoader.get_data = _read_unless_stale  # type: ignore[method-assign]


def _read_unless_stale(self: Any, path: str) -> bytes:
    is_own_bytecode = path.endswith(".pyc") and "site-packages" not in path
    if is_own_bytecode and os.stat(self.path).st_mtime_ns > os.stat(path).st_mtime_ns:
        raise OSError("the source is newer")  # the importer then compiles it again
    return _read(self, path)

"""Keeps a model's replies for --cache, one file for each request and trial."""

from pathlib import Path
from typing import Any

import msgspec

from evalkit.model import secrets
from evalkit.model.errors import AgentError
from evalkit.model.version import FORMAT
from evalkit.system.writing import write_whole


def load(entry: Path) -> Any:
    """The reply, or None. An entry that is damaged or has another format is only a miss."""
    try:
        stored = msgspec.json.decode(entry.read_bytes(), type=dict[str, Any])
    except (OSError, ValueError, RecursionError):
        return None
    return secrets.restore_in(stored.get("reply")) if stored.get("format") == FORMAT else None


def save(entry: Path, reply: Any) -> None:
    try:
        write_whole(entry, msgspec.json.encode({"format": FORMAT, "reply": secrets.hide_in(reply)}))
    except OSError as error:
        cause = f"cannot write to the cache {entry.parent}: {error.strerror}"
        raise AgentError(f"{cause}; mend that, or leave out --cache") from None

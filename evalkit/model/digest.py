"""Content hashes. Stored runs and baselines hold them, so they must never change."""

import hashlib
from typing import Any

import msgspec

_encode = msgspec.json.Encoder(order="deterministic").encode


def digest(data: Any, length: int = 16) -> str:
    return hashlib.sha256(_encode(data)).hexdigest()[:length]

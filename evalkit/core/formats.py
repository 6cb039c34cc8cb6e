"""The format version of stored files, and the content hash that they hold."""

import hashlib
import re
from typing import Any

import msgspec

from evalkit.core.errors import Refused

FORMAT = 1

_HEADING = re.compile(r"# format: ([0-9]{1,9})\n")

_encode = msgspec.json.Encoder(order="deterministic").encode
HOLDOUT_MARK = "[holdout]"
"""Stands for holdout's text in outputs."""


def check_version(version: int, name: str, line: int = 1, newest: int = FORMAT) -> None:
    if not FORMAT <= version <= newest:
        message = f"this file has format {version}, and this evalkit reads format {newest}"
        advice = "upgrade evalkit" if version > FORMAT else "restore the file, or remove it"
        raise Refused.at(name, line, f"{message}; {advice}")


def check_heading(text: str, name: str) -> None:
    """Refuses a YAML file whose first line states a format that this release cannot read."""
    if heading := _HEADING.match(text):
        check_version(int(heading[1]), name)


def digest(data: Any, length: int = 16) -> str:
    """Hashes data. Stored runs and baselines hold these hashes, so they must never change."""
    return hashlib.sha256(_encode(data)).hexdigest()[:length]

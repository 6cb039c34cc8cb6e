"""Small pieces that messages are made of."""

import json
from collections.abc import Iterable
from typing import Any

from evalkit.core import secrets


def nearest(word: str, known: Iterable[str], least: int = 60) -> str | None:
    from rapidfuzz import fuzz, process

    found = process.extractOne(
        word, list(known), scorer=fuzz.ratio, processor=str.lower, score_cutoff=least
    )
    return found[0] if found else None


def unknown(kind: str, word: str, known: Iterable[str]) -> str:
    names = list(known)
    message = f"unknown {kind} {show(word)}"
    if guess := nearest(word, names):
        return f"{message}; did you mean {show(guess)}?"
    return f"{message}; known: {clip(', '.join(names), 400)}" if names else message


def clip(text: str, limit: int = 200) -> str:
    text = secrets.hide(text)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def excerpt(text: str, limit: int = 400) -> str:
    """Returns the start of a long text, such as a server's error, on one line."""
    return clip(" ".join(secrets.hide(text).split(maxsplit=limit)), limit)


def show(value: Any, limit: int = 200) -> str:
    """Returns a value as JSON on one line, so that "1" and 1 look different."""
    return clip(json.dumps(value, ensure_ascii=False, default=repr), limit)


def as_text(value: Any) -> str:
    """Returns text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def listed(names: Iterable[str], most: int = 30) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if every[most:] else "")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"

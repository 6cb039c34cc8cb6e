"""Compiles users' regular expressions once, and runs them under a time limit.

Patterns in JSON Schema follow ECMA-262. They are translated, since a JavaScript engine would have
no time limit.
"""

import functools
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from evalkit.core.errors import CannotCheck
from evalkit.core.limits import PATTERN_SECONDS
from evalkit.core.wording import clip, show
from evalkit.syntax.nodes import Span

if TYPE_CHECKING:
    from regex import Pattern


_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_NOT_SPACE = (
    r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e"
    r"\u2060-\u2fff\u3001-\ufefe\uff00-\U0010ffff"
)
_SETS = {
    r"\d": "0-9",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\w": "0-9A-Z_a-z",
    r"\W": r"\x00-/:-@\[-\^`{-\U0010ffff",
    r"\s": _SPACE,
    r"\S": _NOT_SPACE,
}
_OUTSIDE_A_CLASS = {
    **{escape: f"[{members}]" for escape, members in _SETS.items()},
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    "[]": "(?!)",
    "[^]": "(?s:.)",
}
_ESCAPE = (
    r"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r"|u\{[0-9a-fA-F]+\}|c[A-Za-z]|k<\w+>|[1-9][0-9]?|.)"
)
_CLASS = r"\[(?:\\.|\[:[a-z]+:\]|[^\]\\])*+\]"

T = TypeVar("T")


def _from_ecma(pattern: str) -> str:
    flags = "".join(re.findall(r"(?<!\\)\(\?([a-z]+)[-:)]", pattern))
    known = {
        **_OUTSIDE_A_CLASS,
        "$": "$" if "m" in flags else r"\Z",
        ".": "." if "s" in flags else r"[^\n\r\u2028\u2029]",
    }

    def rewrite(found: re.Match[str]) -> str:
        token = found[0]
        if token in known:
            return known[token]
        if token[0] == "[":
            return _class(token)
        if group := re.fullmatch(r"\\k<(\w+)>|\\([1-9][0-9]?)", token):
            name = group[1] or group[2]
            return rf"(?({name})\g<{name}>)"  # A group that took no part matches nothing.
        return _character(token)

    return re.sub(f"{_ESCAPE}|{_CLASS}|[$.]", rewrite, pattern, flags=re.DOTALL)


def _class(source: str) -> str:
    parts = re.findall(f"{_ESCAPE}|.", source, re.DOTALL)
    written = []
    for at, part in enumerate(parts):
        is_beside_set = part == "-" and (parts[at - 1] in _SETS or parts[at + 1] in _SETS)
        written.append(r"\-" if is_beside_set else _SETS.get(part) or _character(part))
    return "".join(written)


def _character(token: str) -> str:
    if token.startswith(r"\u{"):
        return rf"\U{int(token[3:-1], 16):08x}"
    if token.startswith(r"\u") and len(token) > 2:
        return bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be")
    if token.startswith(r"\c") and len(token) > 2:
        return rf"\x{ord(token[2]) % 32:02x}"
    return token


def _most_repeats(pattern: str) -> float:
    """Returns how often the most repeated part must occur. Nested repeats multiply."""
    groups, last = [1.0], 1.0
    for token in re.finditer(rf"{_ESCAPE}|{_CLASS}|\{{([0-9]+)(?:,[0-9]*)?\}}|\S", pattern):
        if token[1]:
            last *= max(float(token[1]), 1)
        elif token[0] == "(":
            groups.append(last := 1)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
        groups[-1] = max(groups[-1], last)
    return max(groups)


@functools.lru_cache(maxsize=4096)
def compiled(pattern: str, ignore_case: bool = False, ecma: bool = False) -> "Pattern[str]":
    import regex

    # The compiler unrolls a repeat, and no time limit covers that.
    if _most_repeats(pattern) >= 1_000_000:
        raise CannotCheck(f"the pattern {show(pattern)} asks for a million repeats or more")
    try:
        source = _from_ecma(pattern) if ecma else pattern
        return regex.compile(source, regex.IGNORECASE if ignore_case else 0)
    except Exception as error:  # Besides regex.error, odd flags and depth raise built-in errors.
        # A position in a translation would mislead.
        why = str(getattr(error, "msg", error) if ecma else error)
        raise CannotCheck(f"bad regex {show(pattern)}: {clip(why)}") from None


def faults(pattern: str, *, ecma: bool = False) -> list[str]:
    try:
        compiled(pattern, False, ecma)
    except CannotCheck as error:
        return [str(error)]
    return []


def search(
    pattern: str, text: str, ignore_case: bool = False, *, ecma: bool = False
) -> Span | None:
    ready = compiled(pattern, ignore_case, ecma)
    found = _limited(pattern, lambda seconds: ready.search(text, timeout=seconds))
    return found.span() if found else None


def spans(pattern: str, text: str, ignore_case: bool = False) -> list[Span]:
    ready = compiled(pattern, ignore_case)
    return _limited(
        pattern, lambda seconds: [found.span() for found in ready.finditer(text, timeout=seconds)]
    )


def findall(pattern: str, text: str) -> list[Any]:
    ready = compiled(pattern)
    return _limited(pattern, lambda seconds: ready.findall(text, timeout=seconds))


def _limited(pattern: str, attempt: Callable[[float], T]) -> T:
    # The library's clock also runs while other threads work. An attempt that did not get the
    # time itself is repeated with a longer allowance.
    for stretch in (1, 3, 9):
        started = time.thread_time()
        try:
            return attempt(PATTERN_SECONDS * stretch)
        except TimeoutError:
            if time.thread_time() - started >= PATTERN_SECONDS * 0.8:
                break
        except MemoryError:
            raise CannotCheck(f"the pattern {show(pattern)} ran out of memory") from None
    raise CannotCheck(
        f"the pattern {show(pattern)} passed the time limit of {PATTERN_SECONDS:g} second on one "
        "text; simplify it, starting with nested or overlapping repeats"
    )


def matcher_faults(pattern: str) -> list[str]:
    return faults(pattern) if pattern else ["an empty regex matches everything"]

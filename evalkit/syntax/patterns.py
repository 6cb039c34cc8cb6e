"""Users' regular expressions: compiled once, and run under a time limit."""

import functools
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from evalkit.core.errors import CannotCheck
from evalkit.core.limits import PATTERN_SECONDS
from evalkit.core.wording import clip, show
from evalkit.syntax.ecma_patterns import translated

if TYPE_CHECKING:
    from regex import Pattern

Span = tuple[int, int]
T = TypeVar("T")


@functools.lru_cache(maxsize=4096)
def compiled(pattern: str, ignore_case: bool = False, ecma: bool = False) -> "Pattern[str]":
    import regex

    # The compiler unrolls a repeat, and no time limit covers that.
    if re.search(r"(?<!\\)(?<!\\u)\{[1-9]\d{6,}[,}]", pattern):
        raise CannotCheck(f"the pattern {show(pattern)} asks for a million repeats or more")
    try:
        source = translated(pattern) if ecma else pattern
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

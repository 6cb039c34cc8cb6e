"""Finds the numbers that a text states.

It reads unfolded text: folding would turn "10²" into 102, and the list "8，100" into 8,100.
"""

import functools
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from evalkit.syntax.patterns import Span

_NUMBER = r"""
    (?: \d{1,3} (?: (?: , | (?<=[０-９])， ) \d{3} (?!\d) )+ | \d+ | (?<![\w.)]) (?=\.\d) )
    (?: [.．] \d+ )*
    (?: [eE] [-+]? \d{1,3} (?![\dA-Za-z]) )?
"""
_MINUS = "-−－﹣–"
_CURRENCY = "$€£¥￥₹"
_PLAIN = str.maketrans({",": None, "，": None, "．": "."})


def parse(wanted: Any) -> Decimal | None:
    """The value of a `number` operand, or None if it is not one number."""
    if isinstance(wanted, bool) or not isinstance(wanted, int | float | str):
        return None
    if not isinstance(wanted, str):
        value = Decimal(repr(wanted) if isinstance(wanted, float) else wanted)
        return value if value.is_finite() else None
    text = wanted.strip()
    negative = text.startswith(tuple(_MINUS))
    digits = text[1:] if negative or text.startswith("+") else text
    size = _value(digits) if _pattern().fullmatch(digits) else None
    return size.copy_negate() if negative and size is not None else size


def stated(text: str) -> Iterator[tuple[Decimal, Span]]:
    for found in _pattern().finditer(text):
        value = _value(found[0])
        if value is not None:
            start, end = found.span()
            sign = _minus_before(text, start, end)
            yield (value, (start, end)) if sign is None else (value.copy_negate(), (sign, end))


@functools.cache
def _pattern() -> re.Pattern[str]:
    return re.compile(r"(?=[\d.])" + _NUMBER, re.VERBOSE)


def _value(digits: str) -> Decimal | None:
    """None for a version such as 1.8.2, or a code such as 008."""
    plain = digits if digits.isdigit() else digits.translate(_PLAIN)
    if plain.count(".") > 1 or (plain[0] in "0０" and plain[1:2].isdigit()):
        return None
    return Decimal(plain)


def _minus_before(text: str, start: int, end: int) -> int | None:
    at = start - 1
    if at > 0 and text[at] in _CURRENCY:
        at -= 1
    if at < 0 or text[at] not in _MINUS:
        return None
    before = text[at - 1] if at else " "
    # In 5-8, 5%-8%, 5天-8天 and R-8 the dash joins two things; in 气温-8 it is a sign.
    joins = before.isdigit() or before.lower() != before.upper() or before in "%％°-"
    same_unit = (
        at > 1 and text[at - 2].isdigit() and before.isalpha() and text[end : end + 1] == before
    )
    return None if (joins or same_unit) and text[at] != "−" else at

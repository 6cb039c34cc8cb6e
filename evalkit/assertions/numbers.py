"""Finds the numbers that a text states.

It reads unfolded text: folding would turn "10²" into 102, and the list "8，100" into 8,100.
"""

import functools
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from evalkit.core.cases import DecimalMark
from evalkit.syntax.nodes import Span

# Never a decimal mark: no-break and narrow spaces, apostrophes, and the Arabic separator.
_GROUPERS = "\u00a0\u2007\u2009\u202f'’ʼ\u066c"
_GROUPED = rf"(?!0) \d{{1,3}} (?: [{_GROUPERS}] \d{{3}} (?!\d) )+"
_EXPONENT = r"(?: [eE] [-+]? \d{1,3} (?![\dA-Za-z]) )?"
_WITH_POINT = rf"""
    (?=[\d.])
    (?: \d++ (?![,，{_GROUPERS}])  # most numbers, so it is tried first
      | \d{{1,3}} (?: (?: , | (?<=[０-９])， ) \d{{3}} (?!\d) )+
      | (?<!\d,) [1-9]\d? (?: ,\d\d ){{1,6}} ,\d{{3}} (?!,?\d)  # lakhs and crores
      | {_GROUPED} | \d+ | (?<![\w.)]) (?=\.\d) )
    (?: [.．\u066b] \d+ )* {_EXPONENT}
"""
# Not in a list such as 7,8,9, nor where a point follows, as in 1,250.50.
_WITH_COMMA = rf"""
    (?<!\d,)
    (?: (?!0) \d{{1,3}} (?: \.\d{{3}} )+ (?: ,\d+ )? | (?: {_GROUPED} | \d+ ) ,\d+ )
    (?![.,]?\d) {_EXPONENT}
"""
_MINUS = "-−－﹣–‐‑‒"
_CURRENCY = "$€£¥￥₹₺₽₴₫₪₩₱₸₦฿"
_CURRENCY_CODES = (
    "EUR|USD|GBP|CHF|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RSD|TRY|TL|RUB|UAH|BRL|ARS|CLP|COP|MXN"
    "|CAD|AUD|ZAR|IDR|VND|INR|CNY|JPY|Rp|[Kk]r|Fr|zł|Kč"
)
_CURRENCY_WORDS = (
    "eur|euros?|euro[an]|dollars?|dólares|francs?|franken|kron(?:er|or)|złot\\w+|reais|pesos"
    "|lira|lei|ft|руб\\w*|грн|евро"
)
_PLAIN = {
    ".": str.maketrans("．\u066b", "..", f",，{_GROUPERS}"),
    ",": str.maketrans(",", ".", f".{_GROUPERS}"),
}


def parse(wanted: Any, mark: DecimalMark = ".") -> Decimal | None:
    """Returns the value of a `number` operand, or None if it is not one number."""
    if isinstance(wanted, bool) or not isinstance(wanted, int | float | str):
        return None
    if not isinstance(wanted, str):
        value = Decimal(repr(wanted) if isinstance(wanted, float) else wanted)
        return value if value.is_finite() else None
    text = wanted.strip()
    negative = text.startswith(tuple(_MINUS))
    digits = text[1:] if negative or text.startswith("+") else text
    if mark == "," and _compiled(_WITH_COMMA).fullmatch(digits):
        size = _value(digits, ",")
    else:
        size = _value(digits, ".") if _compiled(_WITH_POINT).fullmatch(digits) else None
    return size.copy_negate() if negative and size is not None else size


def stated(text: str, mark: DecimalMark = ".") -> Iterator[tuple[Decimal, Span]]:
    search, end = _compiled(_WITH_POINT).search, 0
    may_use_comma = mark == "," or _compiled(r",(?<=\d,)\d\d?(?!\d)").search(text)
    while found := search(text, end):
        other = _compiled(_WITH_COMMA).match(text, found.start()) if may_use_comma else None
        if other and (mark == "," or _is_price(other)):
            value, (start, end) = _value(other[0], ","), other.span()
        else:
            value, (start, end) = _value(found[0], "."), found.span()
        if value is not None:
            sign = _minus_before(text, start, end)
            yield (value, (start, end)) if sign is None else (value.copy_negate(), (sign, end))


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE)


def _is_price(found: re.Match[str]) -> bool:
    """Says whether a number has one or two digits after its comma, and a currency beside it."""
    if "," not in found[0][-3:]:
        return False
    text, (start, end) = found.string, found.span()
    after = rf"\s? (?: [{_CURRENCY}] | (?: {_CURRENCY_CODES} | (?i:{_CURRENCY_WORDS}) ) \b )"
    before = rf"(?: [{_CURRENCY}] | \b (?: {_CURRENCY_CODES} ) \.? ) \s? [{_MINUS}]? \Z"
    return bool(
        _compiled(after).match(text, end) or _compiled(before).search(text, start - 6, start)
    )


def _value(digits: str, mark: DecimalMark) -> Decimal | None:
    """Returns the value of digits, or None for a version such as 1.8.2 or a code such as 008."""
    plain = digits if digits.isdigit() else digits.translate(_PLAIN[mark])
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

"""A stored number or date, as its cell's number format shows it."""

import datetime as dt
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from evalkit.syntax.sheets.grid import Cell

CHINESE_DATE_FORMATS = {
    **dict.fromkeys((27, 28, 29, 30, 31, 36, 50, 51, 52, 53, 54, 57, 58), "yyyy-mm-dd"),
    **dict.fromkeys((32, 34, 55), "h:mm"),
    **dict.fromkeys((33, 35, 56), "h:mm:ss"),
}
"""Built-in formats that a file gives only by number, and openpyxl does not know."""

_TOKEN = re.compile(r'"[^"]*"|\[[^]]*\]|[\\_*].|general|e[-+]|.', re.IGNORECASE)
_PLACEHOLDERS = ("0", "#", "?")
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?[0-9]+(?:\.[0-9]+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<>": operator.ne,
}
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)


def display(value: Any, number_format: str, epoch: dt.datetime) -> Cell:
    if isinstance(value, bool):
        return Cell(str(value).upper())
    if not isinstance(value, int | float):
        return Cell(_moment(value, number_format))
    if is_date_format(number_format):
        try:
            moment = from_excel(value, epoch, timedelta=is_timedelta_format(number_format))
        except (OverflowError, ValueError):
            return Cell(str(value), fault=f"{value} is formatted as a date, but is not one")
        return Cell(_moment(moment, number_format))
    # Excel shows 15 digits, which hides the noise of binary fractions.
    return _number(Decimal(value if isinstance(value, int) else f"{value:.15g}"), number_format)


def _moment(value: Any, number_format: str) -> str:
    """ISO 8601, down to the smallest unit that the format shows."""
    letters = {token.lower() for token in _TOKEN.findall(number_format)}
    unit = "seconds" if "s" in letters else "minutes"
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
        clock = f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}"
        return f"{clock}:{seconds:02}" if unit == "seconds" else clock
    if isinstance(value, dt.datetime):
        if letters.isdisjoint("hs"):
            return value.date().isoformat()
        if not letters.isdisjoint("yd"):
            return value.isoformat(timespec=unit)
        value = value.time()
    return value.isoformat(timespec=unit) if isinstance(value, dt.time) else str(value)


def _number(number: Decimal, number_format: str) -> Cell:
    tokens, signed = _section(number, number_format)
    places = [index for index, token in enumerate(tokens) if token in _PLACEHOLDERS]
    if not places or any(token.lower() in ("e+", "e-", "/") for token in tokens):
        return Cell(f"{number:f}")
    start, end = places[0], places[-1] + 1
    if tokens[start - 1 : start] == ["."]:
        start -= 1
    scale = 2 * tokens.count("%")
    while tokens[end : end + 1] == [","]:  # Each trailing comma shows thousands.
        scale, end = scale - 3, end + 1
    digits = _digits(abs(number).scaleb(scale), tokens[start:end])
    before, after = ("".join(map(_literal, part)) for part in (tokens[:start], tokens[end:]))
    text = f"{'-' if number < 0 and not signed else ''}{before}{digits}{after}".strip()
    is_amount = "," in tokens or re.search(r"[$€£¥￥₹₩]", before + after)
    return Cell(text or "0", number=f"{number:f}" if is_amount and "%" not in tokens else "")


def _section(number: Decimal, number_format: str) -> tuple[list[str], bool]:
    """The part of `positive;negative` that applies, and whether it shows the sign itself."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if any(_CONDITION.fullmatch(token) for token in sections[0]):
        chosen = next((each for each in sections if _admits(each, number)), [])
        return chosen, "".join(map(_literal, chosen)).startswith(("-", "("))
    if number < 0 and len(sections) > 1 and re.search(r"[-(]", "".join(map(_literal, sections[1]))):
        return sections[1], True
    return sections[0], False


def _admits(section: list[str], number: Decimal) -> bool:
    """Whether the number meets the section's condition, such as `[>=1000]`, if it has one."""
    conditions = filter(None, map(_CONDITION.fullmatch, section))
    return all(_COMPARISONS[found[1]](number, Decimal(found[2])) for found in conditions)


def _digits(number: Decimal, tokens: list[str]) -> str:
    point = tokens.index(".") if "." in tokens else len(tokens)
    left, right = tokens[:point], [token for token in tokens[point:] if token in _PLACEHOLDERS]
    rounded = _ROUNDING.quantize(number, Decimal(1).scaleb(-len(right)))
    whole, _, fraction = f"{rounded:f}".partition(".")
    fraction = fraction.rstrip("0").ljust(right.count("0"), "0")
    whole = whole.lstrip("0").zfill(left.count("0"))
    if "," in left:
        whole = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", whole)
    else:  # Fill a pattern such as 000-0000 from the right; its first place takes what is left.
        filled = ""
        for token in reversed(left[1:]):
            if token in _PLACEHOLDERS:
                whole, filled = whole[:-1], whole[-1:] + filled
            else:
                filled = _literal(token) + filled
        whole += filled
    return f"{whole}.{fraction}" if fraction else whole


def _literal(token: str) -> str:
    if token.startswith("[$"):  # A currency and its locale, as in [$€-407].
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":  # A colour, or padding.
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')

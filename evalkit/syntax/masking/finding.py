"""Tells addresses, phone and card numbers and credentials from orders, dates and amounts."""

import re
from collections.abc import Iterator
from typing import Literal

from evalkit.syntax.masking.stand_ins import digits_of, passes_luhn

Kind = Literal["phone", "card"]

_LETTER = r"A-Za-z0-9\u00c0-\u052f"
EMAIL = re.compile(
    rf"[{_LETTER}_](?:[{_LETTER}_.+'-]|%2[Bb]){{0,63}}(?P<at>@|%40)"
    rf"(?:[{_LETTER}-]{{1,63}}\.){{1,8}}[A-Za-z]{{2,24}}"
)
_GAP = r"[ \u00a0\u202f./\u2010-\u2013-]"
NUMBER = re.compile(rf"(?:\+|\((?=\d{{2,5}}\)))?\d+(?:(?:\){_GAP}?|{_GAP}?\(|{_GAP})\d+)*")
_GROUP = re.compile(r"(?:\+|\((?=\d+\)))?\d+")
_MOST_GROUPS = 8
_CREDENTIAL = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:[sr]k[-_]|gh[pousr]_|github_pat_|xox[a-z]-|AKIA|AIza|hf_)"
    r"(?=[\w-]{0,200}\d)[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=Bearer )[\w.~+/=-]{12,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]+-----END [A-Z ]{0,20}PRIVATE KEY-----",
    re.ASCII,
)
_SECRET = r"(?:pass(?:word|wd|phrase)|secret|api[ _-]?key|(?:access|auth|refresh)[ _-]?token)"
_SECRET_KEY = re.compile(rf"(?:{_SECRET}|^token|^authorization)$", re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    rf"""{_SECRET}(?:["']? ?[:=] ?| is (?=\S{{0,40}}\d))["']?([^\s"'&,;]*[^\s"'&,;.])""",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/?#:@\s]{0,100}:([^/?#\s@]{1,200})@")

_LABELS = re.compile(
    r"(?P<phone>phone|telefon|tel[eé]fono|电话|電話|手机|전화"
    r"|\b(?:call\w*|tel|t[eé]l|mobile?|cell|fax|whatsapp|sms|text me|reach\w*|ring|dial"
    r"|msisdn|my number|contact number)\b)"
    r"|(?P<card>\b(?:card|visa|mastercard|amex|pan)\b|卡号)"
    r"|(?P<other>订单|单号|[#$€£¥]|\b(?:orders?|invoice|tracking|ticket|ref|reference|booking"
    r"|reservation|serial|sku|isbn|imei|id|amount|total|price|balance|time|timestamp)\b)"
)
_WORD_BREAK = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_LABEL_REACH = 32
_DATE_OR_AMOUNT = re.compile(
    r"(?<!\d)(?:(?:19|20)\d\d([./-])[01]?\d\1[0-3]?\d|[0-3]?\d([./-])[0-3]?\d\2(?:19|20)\d\d)(?!\d)"
    r"|^\+?\d+\.\d+$|^\+?\d{1,3}(?:\.\d{3}){2,}$|^\d{1,3}(?:\.\d{1,3}){3}$"
)
_PHONE_FORM = re.compile(
    r"(?:1\D?)?(?:\([2-9]\d\d\)\D?|[2-9]\d\d\D)\d{3}\D\d{4}"  # North America
    r"|(?=(?:\D*\d){10,13}$)\(?0{1,2}[1-9]\d{0,4}\)?(?:\D\d{2,8}){1,5}|07\d{9}"  # a trunk prefix
    r"|1[3-9]\d\D?\d{4}\D?\d{4}"  # China's mobiles
)
_CARD_FORM = re.compile(r"\d{13,19}|\d{4}(?:\D\d{4,6}){2,3}(?:\D\d{1,3})?")


def credentials_in(text: str, key: str) -> list[str]:
    if _SECRET_KEY.search(key):
        return [text.removeprefix("Bearer ")]
    patterns = (_CREDENTIAL, _SECRET_IN_TEXT, _URL_PASSWORD)
    return [found for pattern in patterns for found in pattern.findall(text)]


def stretches(number: str) -> Iterator[tuple[int, int]]:
    """Where a number may lie in a row of groups, since a date or a count may stand beside it."""
    groups = [group.span() for group in _GROUP.finditer(number)]
    for first, (start, _) in enumerate(groups):
        for _, end in reversed(groups[first : first + _MOST_GROUPS]):
            if 7 <= end - start <= 30:
                yield start, end


def numbers_in(text: str, context: str) -> Iterator[tuple[Kind, str]]:
    """`context` is the value's key, or the question that it answers."""
    for row in NUMBER.finditer(text):
        if len(row[0]) < 7:
            continue
        before = text[max(0, row.start() - _LABEL_REACH) : row.start()]
        label = _last_label(before) or _last_label(context)
        if re.search(r"[A-Za-z][-_]?$", before) and row[0][0] != "+" and label != "phone":
            label = "other"  # part of a code, such as ORD-415-555-2671
        done = 0
        for start, end in stretches(row[0]):
            # Only a space parts a number from its neighbour; a dash makes them one code.
            is_apart = not (row[0][start - 1 : start].strip() or row[0][end : end + 1].strip())
            if start >= done and is_apart and (kind := _kind(row[0][start:end], label)):
                yield kind, row[0][start:end]
                done = end


def _last_label(text: str) -> str | None:
    labels = [each.lastgroup for each in _LABELS.finditer(_WORD_BREAK.sub(" ", text).lower())]
    return labels[-1] if labels else None


def _kind(written: str, label: str | None) -> Kind | None:
    digits = digits_of(written)
    if _DATE_OR_AMOUNT.search(written):
        return None
    if written[0] == "+":
        return "phone" if 8 <= len(digits) <= 15 else None
    if _CARD_FORM.fullmatch(written) and 13 <= len(digits) <= 19:
        is_valid = digits[0] in "23456" and passes_luhn(digits)
        is_grouped = not written.isdecimal()
        if (is_valid and (is_grouped or label != "other")) or (
            label == "card" and len(digits) <= 16
        ):
            return "card"
    if label == "phone" and 7 <= len(digits) <= 15:
        return "phone"
    is_plain = label != "other" or written[0] == "("
    return "phone" if is_plain and _PHONE_FORM.fullmatch(written) else None

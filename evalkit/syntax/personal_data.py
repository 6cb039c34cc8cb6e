"""Replaces personal details and credentials in data with example values."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

# For each country code, the start of its numbers for fiction. Two digits follow.
_FICTION = {"1": "41555501", "44": "77009000", "33": "6399800", "49": "30231250"}
_IS_FICTION = re.compile(r"(?:1?\d{3})?55501\d\d|(?:44|0)(?:7700900|2079460)\d{3}")
_TEST_CARDS = (
    *("4242424242424242", "4111111111111111", "4012888888881881", "4000056655665556"),
    *("5555555555554444", "5105105105105100", "5200828282828210", "2223003122003222"),
    *("378282246310005", "371449635398431", "30569309025904", "36227206271667"),
    *("6011111111111117", "6011000990139424", "3566002020360505", "6200000000000005"),
    *("4222222222222", "6205500000000000004"),
)
_EXAMPLE_DOMAIN = re.compile(r"[@.](?:example\.(?:com|org|net)|example|test|invalid)$")

NumberKind = Literal["phone", "card"]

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
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:[^-]|-(?!----))*"
    r"(?:-----END [A-Z ]{0,40}-----)?",
    re.ASCII,
)
_SECRET = (
    r"(?:pass(?:word|wd|phrase)|secret|(?:api|private)[ _-]?key|(?:access|auth|refresh)[ _-]?token)"
)
_SECRET_KEY = re.compile(rf"(?:{_SECRET}|^token|^authorization)$", re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    rf"""{_SECRET}(?:["']? ?[:=] ?| is (?=\S{{0,40}}\d))["']?([^\s"'&,;]*[^\s"'&,;.])""",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/?#:@\s]{0,100}:([^/?#\s@]{1,200})@")
_COOKIE_HEADER = re.compile(r"""(?i)\bcookies?["']?: ?["']?([^\r\n]+)""")
_COOKIE_VALUE = re.compile(
    r"""(?i)(?:^|; ?)(?!path=|domain=|expires=|samesite=|max-age=)[\w.-]+="?([^\s;"']+)"""
)

_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", re.IGNORECASE)
_ID_NAME = (
    r"(?:ssn|social[ _]security|national[ _](?:id|insurance|identity)|nino|passport|tax[ _]id"
    r"|aadhaar|cpf|dni|bsn|pesel|personnummer|drivers?[ _]licen[cs]e)(?:[ _](?:number|no))?"
)
_NATIONAL_ID = re.compile(
    r"(?<![\w-])(\d{3}-\d\d-\d{4}|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]"
    r"|\d{3}\.\d{3}\.\d{3}-\d\d)(?![\w-])"
    rf"|(?i:\b{_ID_NAME}\b)(?: is|[\"':=# ])*([A-Z]{{0,5}}\d(?:[ .-]?\d){{5,17}}[A-Z]?)"
)
_PERSON = (
    r"(?:customer|user|client|patient|person|contact|recipient|sender|guest|passenger|employee"
    r"|member|owner|buyer|payee|beneficiary|(?:card|account)?_?holder|billing|shipping|profile)s?"
)
# The kind of detail that a field holds, by the field's name in snake case.
_DETAIL_KEY = re.compile(
    rf"(?:\w+_)?(?:(?P<id>{_ID_NAME})|(?P<iban>iban)"
    rf"|(?P<name>(?:first|last|full|given|family|middle|maiden|legal|sur|{_PERSON}(?=_))_?name)"
    r"|(?P<address>(?<!mail_)(?<!ip_)(?<!mac_)(?<!web_)(?<!server_)address(?:es)?(?:_?line)?_?\d?"
    r"|street(?:_name)?_?\d?|post(?:al)?_?code|zip(?:_?code)?))"
)
_BESIDE_A_NAME = re.compile(r"e_?mail|phone|address|birth|^dob$|^ssn$|iban")
_PART_OF_AN_ADDRESS = re.compile(r"line_?\d|city|town")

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

T = TypeVar("T")

_SHORTEST_SECRET = 6
_LAST_FOUR = re.compile(
    r"(?i)(?:(?<=ending in )|(?<=ending )|(?<=ends in )|(?<=[*•] )|(?<=[*•]))\d{4}\b"
)
_LAST_FOUR_KEY = re.compile(r"(?i)last_?(?:4|four)")


def digits_of(text: str) -> str:
    return "".join(str(int(each)) for each in text if each.isdecimal())


def passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(each // 10 + each % 10 for each in doubled) % 10 == 0


def is_example(value: str) -> bool:
    """Says whether a lower-case address, or a number's digits, is reserved for examples."""
    return bool(
        value in _TEST_CARDS or _IS_FICTION.fullmatch(value) or _EXAMPLE_DOMAIN.search(value)
    )


def cards_like(digits: str) -> Iterator[str]:
    """Yields payment providers' test card numbers, first those of the same length and brand."""
    yield from sorted(_TEST_CARDS, key=lambda c: (len(c) != len(digits), c[0] != digits[0]))
    numbers = (str(number) for number in itertools.count(4 * 10**15))
    yield from filter(passes_luhn, numbers)


def phones_like(written: str) -> Iterator[tuple[str, str]]:
    """Yields country codes and numbers that are reserved for fiction.

    North America serves for a country with none.
    """
    digits = digits_of(written)
    if written.startswith(("+", "00")):
        code = next((code for code in _FICTION if digits.lstrip("0").startswith(code)), "1")
    else:
        code = "1" if digits[0] != "0" else "33" if len(digits) == 10 else "44"
    yield from ((code, f"{_FICTION[code]}{serial:02}") for serial in range(100))
    areas = itertools.cycle(range(201, 411))
    yield from (("1", f"{area}55501{serial:02}") for area in areas for serial in range(100))


def phone_as(written: str, code: str, national: str) -> str:
    digits = digits_of(written)
    if written.startswith(("+", "00")):
        prefix = "" if written[0] == "+" else "00"
        return laid_out_as(written.replace("(0)", ""), prefix + code + national)
    if digits[0] == "0":
        return laid_out_as(written, f"0{national}")
    if len(digits) > len(national):
        return laid_out_as(written, code + national)
    return laid_out_as(written, national[-7:] if len(digits) == 7 else national)


def laid_out_as(written: str, digits: str) -> str:
    """Writes digits with the spaces, dashes and brackets of `written`, if there are as many."""
    if len(digits_of(written)) != len(digits):
        return f"+{digits}" if written.startswith("+") else digits
    rest = iter(digits)
    return re.sub(r"\d", lambda _: next(rest), written)


def credentials_in(text: str, key: str) -> list[str]:
    if _SECRET_KEY.search(key):
        return [text.removeprefix("Bearer ")]
    if re.fullmatch(r"(?:\w+_)?cookies?(?:_header)?", _snake(key)):
        return _COOKIE_VALUE.findall(text) or [text]
    cookies = [v for line in _COOKIE_HEADER.findall(text) for v in _COOKIE_VALUE.findall(line)]
    patterns = (_CREDENTIAL, _SECRET_IN_TEXT, _URL_PASSWORD)
    return cookies + [found for pattern in patterns for found in pattern.findall(text)]


def details_in(text: str, key: str) -> Iterator[tuple[str, str]]:
    """Yields the names, street addresses, national ids and IBANs in a field, each with its kind."""
    named = _DETAIL_KEY.fullmatch(_snake(key))
    if named and len(text.strip()) > 1 and not EMAIL.search(text):
        yield str(named.lastgroup), text.strip()
    for found in _NATIONAL_ID.finditer(text):
        yield "id", found[1] or found[2]
    for found in _IBAN.finditer(text):
        groups = found[0].split(" ")  # the last may be words that follow it
        starts = (" ".join(groups[:size]) for size in range(len(groups), 0, -1))
        if iban := next(filter(_is_iban, starts), None):
            yield "iban", iban


def _is_iban(written: str) -> bool:
    plain = written.replace(" ", "")
    if len(plain) < 15 or not plain.isascii():
        return False
    return int("".join(str(int(each, 36)) for each in plain[4:] + plain[:4])) % 97 == 1


def _snake(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key).lower()


def stretches(number: str) -> Iterator[tuple[int, int]]:
    """Yields where a number may lie in a row of digit groups, which may hold a date too."""
    groups = [group.span() for group in _GROUP.finditer(number)]
    for first, (start, _) in enumerate(groups):
        for _, end in reversed(groups[first : first + _MOST_GROUPS]):
            if 7 <= end - start <= 30:
                yield start, end


def numbers_in(text: str, context: str) -> Iterator[tuple[NumberKind, str]]:
    """Yields the phone and card numbers in a text.

    `context` is its key, or the question that it answers.
    """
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


def _kind(written: str, label: str | None) -> NumberKind | None:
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


class Mask:
    """Masks data. It first learns from all of it, since a number may show what it is only once.

    Each item is data with its context: the question that it answers, if any. With `alike`, all
    values of a kind get one stand-in, so that texts can be compared.
    """

    def __init__(self, items: Iterable[tuple[Any, str]], *, alike: bool = False) -> None:
        self._alike = alike
        self._emails: dict[str, str] = {}
        self._cards: dict[str, str] = {}
        self._phones: dict[str, tuple[str, str]] = {}
        self._secrets: dict[str, str] = {}
        self._details: dict[str, str] = {}
        texts = [pair for data, context in items for pair in _texts(data, context)]
        # An example value that is there already must not come to mean two things.
        self._taken = "\n".join(f"{text.lower()} {digits_of(text)}" for text, _ in texts)
        numbers: list[tuple[NumberKind, str]] = []
        for text, context in texts:
            for secret in credentials_in(text, context):
                if len(secret) >= _SHORTEST_SECRET and not secret.startswith("${"):
                    serial = 1 if alike else len(self._secrets) + 1
                    self._secrets.setdefault(secret, f"masked-secret-{serial}")
            for what, detail in details_in(text, context):
                serial = 1 if alike else len(self._details) + 1
                self._details.setdefault(detail, f"masked-{what}-{serial}")
            numbers += numbers_in(text, context)
        # A number's fullest form says which country it is of.
        for kind, written in sorted(numbers, key=lambda each: -len(digits_of(each[1]))):
            self._learn(kind, written)

    def __call__(self, data: Any, key: str = "") -> Any:
        if isinstance(data, dict):
            return {self(name): self(item, str(name)) for name, item in data.items()}
        if isinstance(data, list | tuple):
            return [self(item, key) for item in data]
        if type(data) is int:
            masked = self(str(data), key)
            return int(masked) if masked.removeprefix("-").isdecimal() else masked
        if not isinstance(data, str):
            return data
        return self._last_four(data) if _LAST_FOUR_KEY.search(key) else self._text(data)

    def _learn(self, kind: NumberKind, written: str) -> None:
        digits = digits_of(written)
        if is_example(digits) and not self._alike:
            return
        if kind == "card" and digits not in self._cards:
            self._cards[digits] = self._fresh((c, c) for c in cards_like(digits))
        elif kind == "phone" and not self._phone(written):
            # While they last, stand-ins differ even when written without their area.
            choices = enumerate(phones_like(written))
            phones = ((each, each[1][-7:] if n < 100 else each[1]) for n, each in choices)
            self._phones[_significant(written)] = self._fresh(phones)

    def _fresh(self, choices: Iterator[tuple[T, str]]) -> T:
        """Returns the first choice that the data does not hold already."""
        tries = itertools.islice(choices, 10_000)
        free = (each for each in tries if self._alike or each[1] not in self._taken)
        choice, mark = next(free, None) or next(choices)
        self._taken += f"\n{mark}"
        return choice

    def _phone(self, written: str) -> tuple[str, str] | None:
        """Returns the replacement for a known phone number, with or without its area code."""
        digits = _significant(written)
        for known, stand_in in self._phones.items() if len(digits) >= 7 else ():
            if known.endswith(digits) or (digits.endswith(known) and len(digits) - len(known) <= 3):
                return stand_in
        return self._phones.get(digits)

    def _text(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, self._secrets[secret])
        if "@" in text or "%40" in text:
            text = EMAIL.sub(self._email, text)
        for detail in sorted(filter(text.__contains__, self._details), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(detail)}(?!\w)", self._details[detail], text)
        if self._cards:
            text = _LAST_FOUR.sub(lambda found: self._last_four(found[0]), text)
        return NUMBER.sub(self._row, text) if self._cards or self._phones else text

    def _email(self, found: re.Match[str]) -> str:
        address = unquote(found[0]).lower()
        if is_example(address) and not self._alike:
            return found[0]
        if address not in self._emails:
            names = (f"user{n}@example.com" for n in itertools.count(len(self._emails) + 1))
            first = "user@example.com"
            self._emails[address] = first if self._alike else self._fresh((n, n) for n in names)
        return self._emails[address].replace("@", found["at"])

    def _last_four(self, text: str) -> str:
        return next((new[-4:] for old, new in self._cards.items() if old[-4:] == text), text)

    def _row(self, found: re.Match[str]) -> str:
        row, parts, done = found[0], [], 0
        for start, end in stretches(row):
            written = row[start:end]
            if start < done:
                continue
            if card := self._cards.get(digits_of(written)):
                new = laid_out_as(written, card)
            elif (phone := self._phone(written)) and not self._has_shorter(row, start, end):
                new = phone_as(written, *phone)
            else:
                continue
            parts += [row[done:start], "4155550100" if self._alike else new]
            done = end
        return "".join(parts) + row[done:]

    def _has_shorter(self, row: str, start: int, end: int) -> bool:
        """Says whether a number's first group is only a neighbour, as in "room 12 415-555-2671"."""
        first, _, rest = row[start:end].partition(" ")
        is_known = _significant(row[start:end]) in self._phones
        return first.isdecimal() and not is_known and _significant(rest) in self._phones


def _significant(written: str) -> str:
    return digits_of(written.replace("(0)", "")).lstrip("0")


def _meaning(key: str, fields: dict[Any, Any], context: str) -> str:
    """Returns a field's name, or a clearer one if only its surroundings say what it holds."""
    outer = _snake(context)
    if key.lower() == "name":
        has_details = any(_BESIDE_A_NAME.search(_snake(str(each))) for each in fields)
        return "full_name" if has_details or re.fullmatch(_PERSON, outer) else key
    if key in ("first", "last", "given", "family") and outer.endswith("name"):
        return "full_name"
    if outer.endswith(("address", "addresses")) and _PART_OF_AN_ADDRESS.fullmatch(_snake(key)):
        return "address"
    return context if key in ("number", "value", "text") or outer == "cookies" else key


def _texts(data: Any, context: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for key, item in data.items():
            yield str(key), ""
            yield from _texts(item, _meaning(str(key), data, context))
    elif isinstance(data, list | tuple):
        for item in data:
            yield from _texts(item, context)
    elif isinstance(data, str) or type(data) is int:
        yield str(data), context

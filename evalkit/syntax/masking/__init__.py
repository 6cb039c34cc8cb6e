"""Replaces personal values in JSON data with example ones, the same wherever each recurs."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import unquote

from evalkit.syntax.masking import finding, stand_ins
from evalkit.syntax.masking.stand_ins import digits_of, is_example

T = TypeVar("T")

_SHORTEST_SECRET = 6
_LAST_FOUR = re.compile(
    r"(?i)(?:(?<=ending in )|(?<=ending )|(?<=ends in )|(?<=[*•] )|(?<=[*•]))\d{4}\b"
)
_LAST_FOUR_KEY = re.compile(r"(?i)last_?(?:4|four)")


class Mask:
    """It learns from all the data first, since a number may show what it is only once.

    Each item is data with its context: the question that it answers, if any.
    With `alike`, all values of a kind get one stand-in, so that texts can be compared.
    """

    def __init__(self, items: Iterable[tuple[Any, str]], *, alike: bool = False) -> None:
        self._alike = alike
        self._emails: dict[str, str] = {}
        self._cards: dict[str, str] = {}
        self._phones: dict[str, tuple[str, str]] = {}
        self._secrets: dict[str, str] = {}
        texts = [pair for data, context in items for pair in _texts(data, context)]
        # An example value that is there already must not come to mean two things.
        self._taken = "\n".join(f"{text.lower()} {digits_of(text)}" for text, _ in texts)
        numbers: list[tuple[finding.Kind, str]] = []
        for text, context in texts:
            for secret in finding.credentials_in(text, context):
                if len(secret) >= _SHORTEST_SECRET and not secret.startswith("${"):
                    serial = 1 if alike else len(self._secrets) + 1
                    self._secrets.setdefault(secret, f"masked-secret-{serial}")
            numbers += finding.numbers_in(text, context)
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

    def _learn(self, kind: finding.Kind, written: str) -> None:
        digits = digits_of(written)
        if is_example(digits) and not self._alike:
            return
        if kind == "card" and digits not in self._cards:
            self._cards[digits] = self._fresh((c, c) for c in stand_ins.cards_like(digits))
        elif kind == "phone" and not self._phone(written):
            # While they last, stand-ins differ even when written without their area.
            choices = enumerate(stand_ins.phones_like(written))
            phones = ((each, each[1][-7:] if n < 100 else each[1]) for n, each in choices)
            self._phones[_significant(written)] = self._fresh(phones)

    def _fresh(self, choices: Iterator[tuple[T, str]]) -> T:
        """The first whose mark is not in use."""
        tries = itertools.islice(choices, 10_000)
        free = (each for each in tries if self._alike or each[1] not in self._taken)
        choice, mark = next(free, None) or next(choices)
        self._taken += f"\n{mark}"
        return choice

    def _phone(self, written: str) -> tuple[str, str] | None:
        """Its stand-in, whether it is written with its country and area or without."""
        digits = _significant(written)
        for known, stand_in in self._phones.items() if len(digits) >= 7 else ():
            if known.endswith(digits) or (digits.endswith(known) and len(digits) - len(known) <= 3):
                return stand_in
        return self._phones.get(digits)

    def _text(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, self._secrets[secret])
        if "@" in text or "%40" in text:
            text = finding.EMAIL.sub(self._email, text)
        if self._cards:
            text = _LAST_FOUR.sub(lambda found: self._last_four(found[0]), text)
        return finding.NUMBER.sub(self._row, text) if self._cards or self._phones else text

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
        for start, end in finding.stretches(row):
            written = row[start:end]
            if start < done:
                continue
            if card := self._cards.get(digits_of(written)):
                new = stand_ins.laid_out_as(written, card)
            elif (phone := self._phone(written)) and not self._has_shorter(row, start, end):
                new = stand_ins.phone_as(written, *phone)
            else:
                continue
            parts += [row[done:start], "4155550100" if self._alike else new]
            done = end
        return "".join(parts) + row[done:]

    def _has_shorter(self, row: str, start: int, end: int) -> bool:
        """Whether its first group is only a neighbour, as in "room 12 415-555-2671"."""
        first, _, rest = row[start:end].partition(" ")
        is_known = _significant(row[start:end]) in self._phones
        return first.isdecimal() and not is_known and _significant(rest) in self._phones


def _significant(written: str) -> str:
    return digits_of(written.replace("(0)", "")).lstrip("0")


def _texts(data: Any, context: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for key, item in data.items():
            yield str(key), ""
            is_vague = key in ("number", "value", "text")
            yield from _texts(item, context if is_vague else str(key))
    elif isinstance(data, list | tuple):
        for item in data:
            yield from _texts(item, context)
    elif isinstance(data, str) or type(data) is int:
        yield str(data), context

"""Stage 1: turn the user's words into events, each with the quote that supports it."""

import re

from . import rules
from .events import Event, Evidence, Kind
from .state import ADDRESS


def extract(text: str, asked: str | None, last_given: str | None) -> list[Event]:
    """`asked` is the field or channel that the agent's last question was about."""
    events = _apply_rules(text)
    if not events and last_given and (match := rules.RESTATEMENT.search(text)):
        return [_event(Kind.CORRECT, last_given, match)]
    if all(e.kind is Kind.CHOOSE for e in events) and (match := rules.QUESTION.search(text)):
        return [*events, _event(Kind.ASK, "other", match)]
    if not events and asked:
        return _short_answer(text, asked)
    if rules.CORRECTION.search(text):
        return [e._replace(kind=Kind.CORRECT) if e.kind is Kind.PROVIDE else e for e in events]
    return events


def language_of(text: str, current: str) -> str:
    """A lone number or account name is in no language, so it changes nothing."""
    if re.search("[一-鿿]", text):
        return "zh"
    return "en" if re.search("[a-z] [a-z]", text) else current


def _apply_rules(text: str) -> list[Event]:
    by_start: dict[int, Event] = {}
    taken: set[int] = set()
    for kind, subject, pattern in rules.RULES:
        for match in pattern.finditer(text):
            stretch = range(*match.span())
            if taken.isdisjoint(stretch):
                taken.update(stretch)
                by_start[match.start()] = _event(kind, subject, match)
    return [by_start[start] for start in sorted(by_start)]


def _short_answer(text: str, asked: str) -> list[Event]:
    """Read "yes", "no" or a lone value as the answer to the open question."""
    if match := rules.NO.search(text):
        return [_event(Kind.DENY if asked in ADDRESS else Kind.DECLINE, asked, match)]
    if match := rules.YES.search(text):
        return [_event(Kind.GRANT, asked, match)] if asked in ADDRESS else []
    if asked in rules.BARE_ANSWERS and (match := rules.BARE_ANSWERS[asked].search(text)):
        return [_event(Kind.PROVIDE, asked, match)]
    return []


def _event(kind: Kind, subject: str, match: re.Match[str]) -> Event:
    value = match.groupdict().get("value")
    if value and subject == "phone":
        value = re.sub("[ -]", "", value)
    return Event(kind, subject, value, Evidence(match.group(), match.span()))

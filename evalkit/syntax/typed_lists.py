"""Finds the items of a list that was typed as one text, such as `A, B` or `"a", "b"`."""

import re
import string
from collections.abc import Collection

_MARKS = ",;，；、､،؛|｜\n\t"
_CONJUNCTIONS = "and|or|und|oder|et|ou|y|o|e|и|или"
_PAIRS = ('""', "“”", "„“", "„”", "””", "«»", "»«", "「」", "『』", "＂＂", "``")
# Compiled when first used, which most runs never do.
_QUOTED = (
    "|".join(f"{left}((?:[^{right}\\\\]|\\\\.)++){right}" for left, right in map(list, _PAIRS))
    + r"|['‘]((?:[^'’]|['’](?=[A-Za-z]))++)['’]"  # An apostrophe does not close its phrase.
)
_BETWEEN_PHRASES = rf"(?:[\s{_MARKS}/／&+和或与]|\b(?i:{_CONJUNCTIONS})\b)*+"
_BETWEEN_NAMES = rf"[{_MARKS}]|\s[/／&+]\s"
_AROUND_A_NAME = " \r\u00a0\u3000\u200b\ufeff•" + "".join(_PAIRS) + "'‘’"
_FULL_WIDTH_LETTERS = {ord(c) + 0xFEE0: c for c in f"{string.ascii_letters}_"}
_LOOSE_GAP = rf"\s++(?:(?i:{_CONJUNCTIONS})\s++)?|[/／&+和或与・]"
_CONJUNCTION = rf"\s(?:{_CONJUNCTIONS}|AND|OR)\s"
_OPENING_CONJUNCTION = r"^(?:and|or) "


def unbracketed(text: str) -> str:
    text = text.strip()
    return text[1:-1] if text[:1] + text[-1:] in ("[]", "［］", "【】") else text


def quoted_phrases(text: str) -> list[str]:
    """Returns the phrases in a text that is two or more of them in quotes, and nothing else."""
    text, at = text.strip().rstrip(".。"), 0
    phrases = []
    while found := re.compile(_QUOTED).match(text, at):
        phrases.append(found[found.lastindex or 0])
        gap = re.compile(_BETWEEN_PHRASES).match(text, found.end())
        at = gap.end() if gap else found.end()
    return phrases if at == len(text) and len(phrases) > 1 else []


def names_in(text: str, known: Collection[str] = ()) -> list[str]:
    """Returns the names in a text. A single name, typed cleanly, gives itself."""
    typed = text.translate(_FULL_WIDTH_LETTERS).rstrip(".。")
    parts = quoted_phrases(typed) or re.split(_BETWEEN_NAMES, unbracketed(typed))
    names = (re.sub(_OPENING_CONJUNCTION, "", part.strip()).strip(_AROUND_A_NAME) for part in parts)
    return [name for part in names if part for name in _loosely_parted(part, known)] or [text]


def _loosely_parted(text: str, known: Collection[str]) -> list[str]:
    """Splits at a space, a slash or an "and", but only if every part looks like a name."""
    parts = [part for part in re.split(_LOOSE_GAP, text) if part]
    has_spaces = len(text.split()) > 1
    are_names = (
        all(part in known for part in parts)
        or (has_spaces and all("_" in part for part in parts))
        or (not has_spaces and all(part.isupper() and len(part) > 2 for part in parts))
        or (len(parts) == 2 and re.search(_CONJUNCTION, text) and all(map(_is_code, parts)))
    )
    return parts if are_names and len(parts) > 1 and text not in known else [text]


def _is_code(word: str) -> bool:
    return "_" in word or any(letter.isupper() for letter in word[1:])

"""Folding: erasing the differences between texts that a reader would not notice."""

import functools
import re
import unicodedata
from collections.abc import Callable

_HAN_AND_KANA = (
    "\u2e80-\u2fdf\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uf900-\ufaff\U00020000-\U000323af"
)
_UNSPACED = f"[{_HAN_AND_KANA}\u3001\u3002\u3008-\u3011]"
_INVISIBLE = "[\u00ad\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
_DASHES = "\u058a\u2010\u2011\u2012\u2013\u2014\u2015\u2043\u2212\u2e3a\u2e3b"
_ALIKE = [
    (fancy, plain)
    for plain, forms in {"'": "‘’‚‛ʼ", '"': "“”„‟", "-": _DASHES}.items()
    for fancy in forms
]

# Large character classes take milliseconds to compile, and ASCII text never needs them.
_compiled: Callable[[str], re.Pattern[str]] = functools.cache(re.compile)


def fold(text: str, case_sensitive: bool = False) -> str:
    if text.isascii():
        return _single_spaced(text if case_sensitive else text.lower())
    text = unicodedata.normalize("NFKC", visible(text))
    if not case_sensitive:
        # Turkish pairs İ with i and I with ı. With no language known, the four are one letter.
        text = _compiled("i\u0307+").sub("i", text.casefold().replace("ı", "i"))
        text = unicodedata.normalize("NFKC", text)
    for fancy, plain in _ALIKE:
        text = text.replace(fancy, plain)
    return _compiled(f" (?:(?={_UNSPACED})|(?<={_UNSPACED} ))").sub("", _single_spaced(text))


def visible(text: str) -> str:
    return text if text.isascii() else _compiled(_INVISIBLE).sub("", text)


def invisible(text: str) -> list[tuple[int, int]]:
    return [] if text.isascii() else [one.span() for one in _compiled(_INVISIBLE).finditer(text)]


def is_lone_dash(phrase: str) -> bool:
    """Whether it is nothing but a dash that folding would make a hyphen."""
    return not phrase.isascii() and not phrase.strip(f" {_DASHES}")


def is_unspaced(character: str) -> bool:
    """Whether it belongs to a script that puts no spaces between words."""
    return not character.isascii() and _compiled(_UNSPACED).match(character) is not None


def origins(text: str, folded: str, case_sensitive: bool) -> list[tuple[int, int]]:
    """For each character of `folded`, the stretch of `text` that it came from."""
    found: list[tuple[int, int]] = []
    start = 0
    for end in range(1, len(text) + 1):
        if end < len(text) and _joins_previous(text[end]):
            continue
        for character in _fold_cluster(text[start:end], case_sensitive):
            if character != " " or folded.startswith(" ", len(found)):
                found.append((start, end))
        start = end
    return found + [(len(text), len(text))] * (len(folded) - len(found))


_fold_cluster = functools.lru_cache(maxsize=1 << 15)(fold)


def _joins_previous(character: str) -> bool:
    return not character.isascii() and (
        unicodedata.combining(character) > 0
        or "\u1160" <= character <= "\u11ff"  # Hangul vowels and finals
        or character in "\uff9e\uff9f"  # half-width voicing marks
    )


def _single_spaced(text: str) -> str:
    if text.isprintable() and "  " not in text:
        return text
    # The dots keep white space at either end from being dropped.
    return " ".join(f".{text}.".split())[1:-1]

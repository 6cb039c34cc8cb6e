"""Folds away case and spacing as a reader would, and finds the edges of words in any script."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterator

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

# Mutant ids rest on this range, so it does not grow.
CHINESE = "\u3400-\u9fff"
# Without the katakana middle dot, which parts a citation.
_UNSPACED_LETTERS = (
    f"{CHINESE}\u3005-\u3007\u3040-\u30fa\u30fc-\u30ff\uf900-\ufaff\U00020000-\U0003ffff"
)
_WORD = f"[{_UNSPACED_LETTERS}]+|[^\\W{_UNSPACED_LETTERS}]+"

# Thai, Lao, Tibetan, Myanmar, Khmer, the Tai scripts, Balinese, Javanese and Yi. Unlike Chinese,
# they give a space a meaning, so folding keeps it.
_RUN_TOGETHER = (
    "[\u0e00-\u109f\u1780-\u17ff\u1950-\u19ff\u1a20-\u1aaf\u1b00-\u1b7f\ua000-\ua4cf"
    "\ua980-\ua9ff\uaa60-\uaadf]"
)
_NEEDS_NEXT = "เแโใไເແໂໃໄ\u1039\u17d2"  # Leading vowels, and signs that stack a consonant.
_NEEDS_PREVIOUS = "ะาๅະາ"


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
    """Says whether a phrase is nothing but a dash that folding would make a hyphen."""
    return not phrase.isascii() and not phrase.strip(f" {_DASHES}")


def is_unspaced(character: str) -> bool:
    """Says whether a character belongs to a script that puts no spaces between words."""
    return not character.isascii() and _compiled(_UNSPACED).match(character) is not None


def origins(text: str, folded: str, case_sensitive: bool) -> list[tuple[int, int]]:
    """Returns, for each character of `folded`, the stretch of `text` that it came from."""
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


def is_spaced_letter(character: str) -> bool:
    """Says whether a character is a letter or digit of a script that puts spaces between words."""
    return character.isalnum() and not _needs_no_space(character)


def is_edge(own: str, neighbour: str, *, at_end: bool) -> bool:
    """Says whether a word may start, or end, with `own` when it stands beside `neighbour`."""
    if not neighbour or is_unspaced(own) or is_unspaced(neighbour):
        return True
    if _needs_no_space(own) or _needs_no_space(neighbour):
        left, right = (own, neighbour) if at_end else (neighbour, own)
        return not (left in _NEEDS_NEXT or right in _NEEDS_PREVIOUS or _is_mark(right))
    return not (neighbour.isalnum() or neighbour == "_" or _is_mark(neighbour))


def _needs_no_space(character: str) -> bool:
    return not character.isascii() and (
        is_unspaced(character) or re.match(_RUN_TOGETHER, character) is not None
    )


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"


def words_of(text: str) -> list[str]:
    return re.findall(_WORD, text)


def run_on(pair: str) -> bool:
    """Says whether two characters belong to one identifier."""
    return len(pair) == 2 and all((c.isalnum() or c == "_") and not is_unspaced(c) for c in pair)


def occurrences(text: str, names: list[str]) -> Iterator[tuple[str, int, int]]:
    """Yields where names occur as whole words, or as substrings in Chinese.

    A name within a longer one does not count.
    """
    if present := sorted((name for name in names if name in text), key=len, reverse=True):
        for found in re.finditer("|".join(map(re.escape, present)), text):
            if not any(at and run_on(text[at - 1 : at + 1]) for at in found.span()):
                yield found[0], *found.span()

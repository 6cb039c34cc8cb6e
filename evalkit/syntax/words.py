"""Words and their edges, also in scripts that put no spaces between them."""

import re
import unicodedata
from collections.abc import Iterator

from evalkit.syntax.folding import is_unspaced

# Mutant ids rest on this range, so it does not grow.
CHINESE = "\u3400-\u9fff"
# Without the katakana middle dot, which parts a citation.
_UNSPACED = f"{CHINESE}\u3005-\u3007\u3040-\u30fa\u30fc-\u30ff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = f"[{_UNSPACED}]+|[^\\W{_UNSPACED}]+"  # Slow to compile, so that waits for its first use.

# Thai, Lao, Tibetan, Myanmar, Khmer, the Tai scripts, Balinese, Javanese and Yi. Unlike Chinese,
# they give a space a meaning, so folding keeps it.
_RUN_TOGETHER = (
    "[\u0e00-\u109f\u1780-\u17ff\u1950-\u19ff\u1a20-\u1aaf\u1b00-\u1b7f\ua000-\ua4cf"
    "\ua980-\ua9ff\uaa60-\uaadf]"
)
_NEEDS_NEXT = "เแโใไເແໂໃໄ\u1039\u17d2"  # Leading vowels, and signs that stack a consonant.
_NEEDS_PREVIOUS = "ะาๅະາ"


def is_spaced_letter(character: str) -> bool:
    """Whether it is a letter or digit of a script that puts spaces between words."""
    return character.isalnum() and not _needs_no_space(character)


def is_edge(own: str, neighbour: str, *, at_end: bool) -> bool:
    """Whether a word may start, or end, with `own` when it stands beside `neighbour`."""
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
    """Whether these are two characters of one identifier."""
    return len(pair) == 2 and all((c.isalnum() or c == "_") and not is_unspaced(c) for c in pair)


def occurrences(text: str, names: list[str]) -> Iterator[tuple[str, int, int]]:
    """Whole words, or substrings for Chinese. A name within a longer one does not count."""
    if present := sorted((name for name in names if name in text), key=len, reverse=True):
        for found in re.finditer("|".join(map(re.escape, present)), text):
            if not any(at and run_on(text[at - 1 : at + 1]) for at in found.span()):
                yield found[0], *found.span()

"""Words and their edges, also in scripts that put no spaces between them."""

import re
from collections.abc import Iterator

from evalkit.syntax.folding import is_unspaced

# Mutant ids rest on this range, so it does not grow.
CHINESE = "\u3400-\u9fff"
# Without the katakana middle dot, which parts a citation.
_UNSPACED = f"{CHINESE}\u3005-\u3007\u3040-\u30fa\u30fc-\u30ff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = f"[{_UNSPACED}]+|[^\\W{_UNSPACED}]+"  # Slow to compile, so that waits for its first use.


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

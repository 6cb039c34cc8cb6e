"""Finds the names of facts in a text."""

import re
from collections.abc import Iterator

from evalkit.syntax.folding import is_unspaced


def occurrences(text: str, names: list[str]) -> Iterator[tuple[str, int, int]]:
    """Whole words, or substrings for Chinese. A name within a longer fact's name does not count."""
    if present := sorted((name for name in names if name in text), key=len, reverse=True):
        for found in re.finditer("|".join(map(re.escape, present)), text):
            name, (start, end) = found[0], found.span()
            if not _run_on(name[0], text[start - 1 : start]) and not _run_on(
                name[-1], text[end : end + 1]
            ):
                yield name, start, end


def _run_on(*letters: str) -> bool:
    return all((each.isalnum() or each == "_") and not is_unspaced(each) for each in letters)
